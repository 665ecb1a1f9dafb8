"""The two runs that a command's names stand for, with the results of each."""

import io
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from dvc.api import DVCFileSystem
from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.scm import resolve_rev
from ruamel.yaml import YAMLError

from worldloom.evaluation.claims import Claim, parse_claims
from worldloom.evaluation.comparison.cache import Cache, md5, parse_lock
from worldloom.evaluation.comparison.graph import parse_yaml, read_graph
from worldloom.evaluation.comparison.history import WORKSPACE, Commit, History
from worldloom.evaluation.comparison.replay import Build, NotBuilt, Replay, producers
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.imports import ASSETS, file_hash

RECIPES = ("reason", "plan", "cdlam", "prm")
RESULTS = "reports/{}/results.parquet"


@dataclass(frozen=True)
class Run:
    """Each recipe that was built with these params. `unbuilt` has each other's missing stage."""

    name: str
    params: dict[str, Any]
    graph: bytes
    builds: dict[str, Build]
    unbuilt: dict[str, str]
    read: Callable[[str, str], bytes]  # an output, by its path and hash

    def _output(self, recipe: str, path: str) -> bytes | None:
        hash = self.builds[recipe].outs.get(path)
        return self.read(path, hash) if hash else None

    def results(self, recipe: str) -> pd.DataFrame:
        return pd.read_parquet(io.BytesIO(self._output(recipe, RESULTS.format(recipe)) or b""))

    def claims(self, recipe: str) -> list[Claim]:
        content = self._output(recipe, f"reports/{recipe}/claims.json")
        return parse_claims(json.loads(content or "[]"))

    def slots(self, recipe: str, arm: str) -> str | None:
        """The digest of the slots that an arm was trained on."""
        content = self._output(recipe, f"data/{recipe}/arms/{arm}.json")
        return json.loads(content or "{}").get("slots")


class Project:
    def __init__(self, repo: Repo) -> None:
        self._repo = repo
        self._history = History(Path(repo.root_dir))
        self._cache = Cache(Path(repo.cache.local.path), Path(repo.stage_cache.cache_dir))
        self._experiments = self._history.experiments()
        self._lock = cache(lambda revision: parse_lock(self._history.read(revision, "dvc.lock")))
        self._code_hash = cache(self._hash_in)

    def _hash_in(self, revision: str, file: str) -> str | None:
        """For a file as a fingerprint names it. An installed package is in no revision."""
        for folder in ("src/", "") if file.endswith((".py", *ASSETS)) else ("",):
            if (content := self._history.read(revision, folder + file)) is not None:
                return file_hash(file, content)
        return None

    def pair(self, first: str | None, second: str | None) -> tuple[Run, Run]:
        """With one name or none, an experiment's baseline and then the experiment."""
        if first and second:
            names = (first, second)
            revisions = [self._resolve(name) for name in names]
            return self._named(first, *revisions), self._named(second, *revisions[::-1])
        experiment = self._experiment(first)
        run = self._run(experiment.subject, experiment.hash, experiment.hash)
        return self._baseline(experiment), run

    def _resolve(self, name: str) -> str:
        return name if name == WORKSPACE else resolve_rev(self._repo.scm, name)

    def _experiment(self, name: str | None) -> Commit:
        if name is None and not self._experiments:
            raise WorldloomError(
                "there is no experiment to compare. Run one, such as "
                "`dvc exp run reason_report -S mask.num_slots=2`, or name two revisions."
            )
        revision = self._resolve(name) if name else next(iter(self._experiments))
        if revision not in self._experiments:
            raise WorldloomError(f"{name} is no experiment, so name a second revision")
        return self._experiments[revision]

    def _named(self, name: str, revision: str, other: str) -> Run:
        """The commit under an experiment stands for its baseline, if only that was built."""
        run = self._built(name, revision, other)
        experiment = self._experiments.get(other)
        if run.unbuilt and experiment and experiment.parents[0] == revision:
            baseline = self._baseline(experiment)
            if baseline.builds.keys() > run.builds.keys():
                return replace(baseline, name=f"{baseline.name}, as {name} itself was not built")
        return run

    def _baseline(self, experiment: Commit) -> Run:
        """The params that it started from, with its own code and data.

        If it set no param, the change was made by hand, and the baseline is the last commit.
        """
        start = self._history.start_of(experiment)
        if start and parse_yaml(self._params(start)) != parse_yaml(self._params(experiment.hash)):
            name = f"the params that {experiment.subject} started from"
            return self._run(name, start, experiment.hash)
        commit = experiment.parents[0]
        return self._built(f"commit {commit[:7]}", commit, experiment.hash)

    def _built(self, name: str, revision: str, other: str) -> Run:
        """What a revision's dvc.lock lacks may have been built since, on the data of `other`."""
        run = self._run(name, revision, revision)
        builds = self._run(name, revision, other, own_code=True).builds | run.builds
        unbuilt = {recipe: stage for recipe, stage in run.unbuilt.items() if recipe not in builds}
        return replace(run, builds=builds, unbuilt=unbuilt)

    def _params(self, revision: str) -> bytes:
        return self._history.read(revision, "params.yaml") or b"{}"

    def _run(self, name: str, revision: str, locked: str, own_code: bool = False) -> Run:
        """A revision's graph and params, on the code and data in the dvc.lock of `locked`.

        With `own_code`, a file that the revision holds must be as it is there.
        """
        content = self._history.read(revision, "dvc.yaml")
        if content is None:
            raise WorldloomError(f"{name}: has no dvc.yaml")
        params = parse_yaml(self._params(revision))
        graph = read_graph(content, self._params(revision))
        lock = self._lock(locked)

        @cache
        def source(path: str) -> str | None:
            file = self._history.read(revision, path) if own_code else None
            return None if file is None else md5(file)

        def code(file: str) -> str | None:
            return self._code_hash(revision, file) if own_code else None

        builds: dict[str, Build] = {}
        unbuilt: dict[str, str] = {}
        for recipe in RECIPES:
            for stage in producers(graph, RESULTS.format(recipe)):
                try:
                    replay = Replay(graph, params, lock, self._cache, source, code)
                    builds[recipe] = replay.build(stage)
                except NotBuilt as error:
                    unbuilt[recipe] = str(error)
        return Run(name, params, content, builds, unbuilt, self._reader(name, locked))

    def _reader(self, name: str, revision: str) -> Callable[[str, str], bytes]:
        def read(path: str, hash: str) -> bytes:
            content = self._cache.read(hash)
            if content is None:  # a remote may have it
                with suppress(OSError, DvcException):
                    rev = None if revision == WORKSPACE else revision
                    content = DVCFileSystem(rev=rev).read_bytes(f"/{path}")
            if content is None or md5(content) != hash:
                raise WorldloomError(
                    f"{name}: its {path} is not in DVC's cache. Run `dvc pull`, or build it again."
                )
            return content

        return read


def find_runs(first: str | None, second: str | None) -> tuple[Run, Run]:
    try:
        with Repo() as repo:
            return Project(repo).pair(first, second)
    except (DvcException, YAMLError) as error:
        raise WorldloomError(str(error)) from None
