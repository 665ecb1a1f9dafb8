"""Finding what a graph built, although no dvc.lock says so any more.

This is `dvc repro` on hashes alone. From the first stage on, it takes the recorded run that had
this stage's command, params, code and inputs. So it cannot end at the results of another build.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from worldloom.evaluation.comparison.cache import Cache, Hashes, Record, hash_of
from worldloom.evaluation.comparison.code import WantedCode, is_fingerprint, listed
from worldloom.evaluation.comparison.graph import Stage, is_within
from worldloom.pipeline.params import PARAMS_FILE

# Its stage reads every recipe's params and always writes the same, so any run of it will do.
PARAMS_CHECK = "params_checked.json"
ABSENT = object()


class NotBuilt(Exception):
    """Its argument is the first stage that has no such run."""


@dataclass(frozen=True)
class Build:
    """The hashes of what some stages wrote, and of the files and code that they were given."""

    outs: Hashes
    sources: Hashes
    code: Hashes


def _value(params: Any, key: str) -> Any:
    for part in key.split("."):
        params = params.get(part, ABSENT) if isinstance(params, Mapping) else ABSENT
    return params


def producers(graph: list[Stage], path: str) -> list[Stage]:
    """The stages that write this path, a folder that holds it, or something inside it."""
    return [
        stage
        for stage in graph
        if any(is_within(path, out) or is_within(out, path) for out in stage.outs)
    ]


@dataclass
class Replay:
    """`lock` is the dvc.lock nearest to the build. `source` gives the hash that a file of code or
    data must have, or None where it is the one that the lock has. `code` does so for fingerprints.
    """

    graph: list[Stage]
    params: dict[str, Any]
    lock: dict[str, Record]
    cache: Cache
    source: Callable[[str], str | None]
    code: Callable[[str], str | None]
    _found: dict[str, Record] = field(default_factory=dict)
    _producers: dict[str, list[Stage]] = field(default_factory=dict)
    _locked: Hashes = field(default_factory=dict)

    @cached_property
    def _wanted(self) -> WantedCode:
        return WantedCode(self.cache, listed(self.cache, self._locked), self.code)

    def build(self, target: Stage) -> Build:
        """Of this stage and all that it depends on."""
        stages = self._in_order(target, {})
        locked = [self.lock[name] for name in stages if name in self.lock]
        if not locked:  # then nothing says which code and data to look for
            raise NotBuilt(next(iter(stages)))
        self._locked = {path: hash for record in locked for path, hash in record.deps.items()}
        for stage in stages.values():
            self._found[stage.name] = self._find(stage)
        records = self._found.values()
        deps = {path: hash for record in records for path, hash in record.deps.items()}
        deps.pop(str(PARAMS_FILE), None)  # its changes are listed by key
        given = {path: hash for path, hash in deps.items() if not self._producers[path]}
        return Build(
            {path: hash for record in records for path, hash in record.outs.items()},
            {path: hash for path, hash in given.items() if not is_fingerprint(path)},
            listed(self.cache, given),
        )

    def _in_order(self, stage: Stage, ordered: dict[str, Stage]) -> dict[str, Stage]:
        if stage.name not in ordered:
            for path in stage.deps:
                if path not in self._producers:
                    # DVC keeps no record of a stage that always runs, so its outputs are sources.
                    self._producers[path] = (
                        [] if is_fingerprint(path) else producers(self.graph, path)
                    )
                for producer in self._producers[path]:
                    self._in_order(producer, ordered)
            ordered[stage.name] = stage
        return ordered

    def _candidates(self, stage: Stage) -> Iterator[Record]:
        if stage.name in self.lock:
            yield self.lock[stage.name]
        yield from self.cache.records(stage.outs[0])

    def _find(self, stage: Stage) -> Record:
        checks_only = all(out.endswith(PARAMS_CHECK) for out in stage.outs)
        for record in self._candidates(stage):
            if (
                (record.cmd, set(record.deps)) == (stage.cmd, set(stage.deps))
                and set(record.outs) == set(stage.outs)
                and (checks_only or self._has_params(record))
                and all(self._has_input(stage, record, path) for path in stage.deps)
            ):
                return record
        raise NotBuilt(stage.name)

    def _has_params(self, record: Record) -> bool:
        return all(_value(self.params, key) == value for key, value in record.params.items())

    def _has_input(self, stage: Stage, record: Record, path: str) -> bool:
        read = record.deps[path]
        made_by = [producer.name for producer in self._producers[path]]
        if path == str(PARAMS_FILE):
            return True
        if is_fingerprint(path):
            return self._wanted.fits(read, self._locked.get(path))
        if not made_by:
            locked = self.lock[stage.name].deps if stage.name in self.lock else {}
            return read == (self.source(path) or locked.get(path) or self._locked.get(path, read))
        outs = {out: hash for name in made_by for out, hash in self._found[name].outs.items()}
        if path in outs:
            return read == outs[path]
        files = self._files(path, outs)
        if files is not None and record.counts[path] <= len(files):
            return read == hash_of(path, files)
        # The folder also held files of stages that have left the graph, or was never fetched.
        if record is self.lock.get(stage.name) and all(map(self._is_as_locked, made_by)):
            return True
        return files is not None and any(
            read == hash_of(path, (self._files(path, left) or {}) | files)
            for left in self._leftovers(path, outs, record.time)
        )

    def _is_as_locked(self, name: str) -> bool:
        return name in self.lock and self._found[name].outs == self.lock[name].outs

    def _files(self, path: str, outs: Hashes) -> Hashes | None:
        """The files that these outputs put at or below `path`, if the cache can tell."""
        files: Hashes = {}
        for out, hash in outs.items():
            if is_within(path, out) or is_within(out, path):
                listed = self.cache.files_in(out, hash)
                if listed is None:
                    return None
                files |= {name: own for name, own in listed.items() if is_within(name, path)}
        return files

    def _leftovers(self, path: str, live: Hashes, time: float) -> Iterator[Hashes]:
        """Guesses at the outputs of removed arms and seeds that a folder held at that time."""
        earlier = [record for record in self.cache.records(path) if record.time <= time]
        for records in (earlier[::-1], self.lock.values()):
            outs = {out: hash for record in records for out, hash in record.outs.items()}
            yield {out: hash for out, hash in outs.items() if out not in live}
