"""`dvc repro` on several stages at once. DVC still decides what to rerun, and records it."""

import os
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from graphlib import TopologicalSorter
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from dvc.cli import main as dvc
from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.repo.reproduce import collect_stages, get_active_graph, plan_repro
from joblib import cpu_count

from worldloom.pipeline import resume
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.graph import GRAPH_FILE
from worldloom.pipeline.progress import progress

LOGS = resume.ROOT / "logs"
QUOTED_LINES = 12  # of a failed stage's log


def _log(stage: str) -> Path:
    return LOGS / f"{stage.replace('/', '-')}.log"


def _reproduce(stage: str) -> int:
    """In a worker, which keeps DVC and its fork server loaded from one stage to the next."""
    with _log(stage).open("wb") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    return int(dvc(["--wait-for-lock", "repro", "--single-item", stage]))


def _failure(stage: str) -> WorldloomError:
    lines = _log(stage).read_text("utf-8", "replace").strip().splitlines()
    said = "\n".join(lines[-QUOTED_LINES:])
    return WorldloomError(f"{stage} failed. {_log(stage)} ends:\n{said}")


def _planned(repo: Repo, targets: Sequence[str]) -> dict[Any, list[Any]]:
    """The targets and all that they depend on, each after the stages that it reads from."""
    graph = get_active_graph(repo.index.graph)
    stages = plan_repro(graph, collect_stages(repo, targets or [str(GRAPH_FILE)]))
    return {stage: list(graph.successors(stage)) for stage in stages}


def _fingerprinting(targets: Sequence[str]) -> dict[str, list[str]]:
    """The stages that always run and need no other. They tell DVC what else has changed."""
    with Repo() as repo:
        planned = _planned(repo, targets).items()
        return {s.addressing: [] for s, needs in planned if s.always_changed and not needs}


def _outdated(targets: Sequence[str], done: Sequence[str]) -> dict[str, list[str]]:
    """The changed stages and those after them, each with the ones among them that it waits for."""
    outdated: dict[str, list[str]] = {}
    with Repo() as repo, repo.lock:
        for stage, needs in _planned(repo, targets).items():
            waits = [need.addressing for need in needs if need.addressing in outdated]
            if stage.addressing not in done and (waits or stage.changed()):
                outdated[stage.addressing] = waits
    return outdated


def _run_all(stages: dict[str, list[str]], workers: ProcessPoolExecutor, jobs: int) -> None:
    """After a failure no stage starts, and those under way finish."""
    order = TopologicalSorter(stages)
    order.prepare()
    ready: list[str] = []
    running: dict[Future[int], str] = {}
    with progress((), "stages", "stage", len(stages), delay=3) as bar:
        while order.is_active():
            ready += order.get_ready()
            while ready and len(running) < jobs:
                stage = ready.pop(0)
                running[workers.submit(_reproduce, stage)] = stage
            bar.set_postfix_str(", ".join(running.values()))
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                stage = running.pop(future)
                if future.result():
                    raise _failure(stage)
                order.done(stage)
                bar.update()


def reproduce(targets: Sequence[str], jobs: int) -> int:
    """Returns how many stages were outdated, or came after one that was."""
    if not GRAPH_FILE.is_file():
        raise WorldloomError(f"{GRAPH_FILE}: no such file. Run this in a project's folder.")
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cpu_count() // jobs)))
    LOGS.mkdir(parents=True, exist_ok=True)
    try:
        with ProcessPoolExecutor(jobs, get_context("spawn")) as workers:
            first = _fingerprinting(targets)
            _run_all(first, workers, jobs)
            outdated = _outdated(targets, list(first))
            _run_all(outdated, workers, jobs)
    except DvcException as error:
        raise WorldloomError(" ".join(str(error).split())) from None
    return len(outdated)
