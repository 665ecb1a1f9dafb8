"""All use of DVC's Python modules, which are not public. pyproject.toml pins their version.

Importing this takes half a second, so a stage does so only where it needs to.
"""

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from dvc.dependency import Dependency
from dvc.dvcfile import LOCK_FILE
from dvc.exceptions import DvcException
from dvc.fs import localfs
from dvc.ignore import DvcIgnoreFilter
from dvc.repo import Repo, lock_repo
from dvc.repo.reproduce import collect_stages, get_active_graph, plan_repro
from dvc.scm import resolve_rev
from dvc.stage import Stage
from dvc.stage.serialize import to_lockfile
from dvc.utils.serialize import modify_yaml, parse_yaml
from dvc_data.hashfile.hash_info import HashInfo

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.graph import GRAPH_FILE


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except DvcException as error:
        raise WorldloomError(" ".join(str(error).split())) from None


@cache
def _repo() -> Repo:
    return Repo(_wait_for_lock=True)


@contextmanager
def _locked() -> Iterator[Repo]:
    with _explained(), lock_repo(repo := _repo()), repo.scm_context(quiet=True):
        yield repo


@cache
def _stages() -> dict[str, Any]:
    """Read once in each process. A stage's record changes only when that stage runs."""
    with _locked() as repo:
        return {stage.addressing: stage for stage in repo.index.stages}


def planned(targets: Sequence[str]) -> dict[str, list[str]]:
    """The targets and all that they depend on, each after the stages that it reads from."""
    with _locked() as repo:
        graph = get_active_graph(repo.index.graph)
        stages = plan_repro(graph, collect_stages(repo, targets or [str(GRAPH_FILE)]))
        _stages()  # while DVC still has them in memory
        return {s.addressing: [need.addressing for need in graph.successors(s)] for s in stages}


def always_runs(stage: str) -> bool:
    return bool(_stages()[stage].always_changed)


def outdated(stages: Mapping[str, list[str]], done: Sequence[str]) -> dict[str, list[str]]:
    """The changed stages and those after them, each with the ones among them that it waits for."""
    found: dict[str, list[str]] = {}
    known = _stages()
    with _locked():
        for name, needs in stages.items():
            waits = [need for need in needs if need in found]
            if name not in done and (waits or known[name].changed()):
                found[name] = waits
    return found


def reproduce_stage(name: str) -> dict[str, Any] | None:
    """Returns the stage's new entry for dvc.lock, if any, or None for a failure, which it logs."""
    stage = _stages()[name]
    with _locked():
        try:
            if not stage.reproduce():
                return {}
        except DvcException:
            logging.getLogger("dvc").exception("")
            return None
        if Path(stage.path) == GRAPH_FILE.absolute():
            return dict(to_lockfile(stage))
        stage.dump(update_pipeline=False)  # a user's stage, with a lock file of its own
        return {}


def write_lock(entries: Mapping[str, Any]) -> None:
    with _locked() as repo:
        with modify_yaml(LOCK_FILE) as lock:
            lock.setdefault("schema", "2.0")
            lock.setdefault("stages", {}).update(entries)
        repo.scm_context.track_file(LOCK_FILE)


def files_seen(folder: Path) -> set[str]:
    """The absolute paths of the files that DVC hashes in a folder of this project."""
    return set(DvcIgnoreFilter(localfs, os.getcwd()).find(localfs, os.path.abspath(folder)))


def recorded_files(stage: str) -> dict[Path, str] | None:
    """Each file's MD5 as dvc.lock has the stage's one folder, or None if the folder is still so."""
    with _explained(), Repo() as repo:
        (out,) = repo.stage.get_target(stage).outs
        if not out.changed_checksum():
            return None
        return {Path(out.def_path, *key): md5.value for key, _, md5 in out.get_obj() or ()}


def content_hash(path: str) -> str:
    """Of a file or folder. DVC remembers those of a stage's deps, and does not read them again."""
    with _explained(), Repo() as repo:
        return str(Dependency(Stage(repo, wdir=os.getcwd()), path).get_hash().value)


class Repository:
    """The project's revisions, and its cache: files by their hashes, and every run of a stage."""

    def __init__(self) -> None:
        with _explained():
            self._repo = Repo()
        self.root = Path(self._repo.root_dir)

    def revision(self, name: str) -> str:
        """The hash of a commit, or of an experiment."""
        with _explained():
            return str(resolve_rev(self._repo.scm, name))

    def read(self, hash: str, pull: bool = False) -> bytes | None:
        path = Path(self._repo.cache.local.oid_to_path(hash))
        if pull and not path.is_file():
            with suppress(OSError, DvcException):
                self._repo.cloud.pull([HashInfo("md5", hash)])
        return path.read_bytes() if path.is_file() else None

    def files_in(self, folder: str, hashes: Mapping[str, str]) -> dict[str, str]:
        """Their hashes by path, if the folder is among `hashes` and in the cache."""
        listing = self.read(hashes[folder]) if hashes.get(folder) else None
        return {f"{folder}/{file['relpath']}": file["md5"] for file in json.loads(listing or "[]")}

    @cached_property
    def _runs(self) -> list[str]:
        files = (f for f in Path(self._repo.stage_cache.cache_dir).glob("*/*/*") if not f.suffix)
        return [f.read_text("utf-8") for f in sorted(files, key=lambda f: -f.stat().st_mtime_ns)]

    def runs(self, out: str) -> Iterator[dict[str, str]]:
        """For each run that wrote `out`, the latest first, the hashes of its deps and outputs."""
        with _explained():
            for run in (parse_yaml(text, "the run cache") for text in self._runs if out in text):
                if any(written["path"] == out for written in run["outs"]):
                    yield {file["path"]: file["md5"] for file in (*run["deps"], *run["outs"])}
