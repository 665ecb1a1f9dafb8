"""`dvc repro` on several stages at once. DVC still decides what to rerun, and records it."""

import os
import re
import sys
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from contextlib import suppress
from graphlib import TopologicalSorter
from multiprocessing import active_children, get_context, parent_process
from multiprocessing.connection import wait as wait_for_any
from pathlib import Path
from threading import Thread
from typing import Any

import psutil
from joblib import cpu_count

from worldloom.pipeline import dvc_internals, resume
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.fork_server import is_alive
from worldloom.pipeline.graph import GRAPH_FILE
from worldloom.pipeline.params import PARAMS_FILE, read_yaml
from worldloom.pipeline.processes import JOBS
from worldloom.pipeline.progress import progress

LOGS = resume.ROOT / "logs"
QUOTED_LINES = 12  # of a failed stage's log
RECORDING_SHARE = 0.02  # of the time, at most, goes to rewriting dvc.lock
SHARE_DONE = rb"\d+%(?=\|)"
RUN = "WORLDLOOM_RUN"  # the variable that marks every process of one run
REDRAW_SECONDS = {True: 1, False: 30}  # on a terminal, and in a log
GRACE_SECONDS = 10  # for a stage to clean up, when it is told to stop
# Ours, DVC's and Python's warnings. One may follow a progress bar on its line.
WARNING = r"(?:\b[Ww]arning|WARNING|\w+Warning): .*|^skipped .*"


def _log(stage: str) -> Path:
    return LOGS / f"{stage.replace('/', '-')}.log"


def _stop(run: str) -> None:
    """End all that a run started. A killed worker's stage is no longer anyone's child."""
    for worker in active_children():
        worker.terminate()
    stages = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get(RUN) == run:
                stages.append(process)
                process.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    while any(map(is_alive, stages)) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in stages:
        with suppress(psutil.Error):
            process.kill()


def _start_worker(run: str) -> None:
    """Mark the stages that it will start, and end with them if the main process is killed."""
    os.environ[RUN] = run

    def end_with_parent() -> None:
        wait_for_any([parent.sentinel for parent in [parent_process()] if parent])
        _stop(run)
        os._exit(1)

    Thread(target=end_with_parent, daemon=True).start()


def _reproduce(name: str) -> dict[str, Any] | None:
    """In a worker. Returns the stage's new entry for dvc.lock, if any, or None for a failure."""
    with _log(name).open("wb") as log:
        for stream in (1, 2):
            os.dup2(log.fileno(), stream)
    return dvc_internals.reproduce_stage(name)


class _Records:
    """Rewriting dvc.lock takes seconds, so it is done for many stages at a time.

    If the process is killed before that, DVC's run cache still has them.
    """

    def __init__(self) -> None:
        self.entries: dict[str, Any] = {}
        self.due = 0.0

    def add(self, entries: dict[str, Any]) -> None:
        self.entries |= entries
        if time.monotonic() >= self.due:
            self.write()

    def write(self) -> None:
        if not self.entries:
            return
        began = time.monotonic()
        dvc_internals.write_lock(self.entries)
        self.due = began + (time.monotonic() - began) / RECORDING_SHARE
        self.entries = {}


def _worth_telling(stage: str, told: set[str]) -> Iterator[str]:
    """The warnings in a stage's log, and its device if no other stage has named that one."""
    log = _log(stage).read_text("utf-8", "replace")
    for device in set(re.findall(r"^device: .*", log, re.M)) - told:
        told.add(device)
        yield device
    warnings = list(dict.fromkeys(re.findall(WARNING, log, re.M)))
    yield from (f"{stage}: {warning}" for warning in warnings[:QUOTED_LINES])
    if len(warnings) > QUOTED_LINES:
        yield f"{stage}: {len(warnings) - QUOTED_LINES} more warnings are in {_log(stage)}"


def _with_progress(stage: str) -> str:
    """Its name, and how far the last bar in its log is."""
    with suppress(OSError, IndexError), _log(stage).open("rb") as log:
        log.seek(max(0, log.seek(0, os.SEEK_END) - 300))
        return f"{stage} {re.findall(SHARE_DONE, log.read())[-1].decode()}"
    return stage


def _failure(stage: str) -> WorldloomError:
    lines = _log(stage).read_text("utf-8", "replace").strip().splitlines()
    said = "\n".join(lines[-QUOTED_LINES:])
    return WorldloomError(f"{stage} failed. {_log(stage)} ends:\n{said}")


def _run_all(
    stages: dict[str, list[str]], workers: ProcessPoolExecutor, jobs: int, records: _Records
) -> None:
    """After a failure no stage starts, and those under way finish."""
    order = TopologicalSorter(stages)
    order.prepare()
    ready: list[str] = list(order.get_ready())
    running: dict[Future[dict[str, Any] | None], str] = {}
    failed: list[str] = []
    told: set[str] = set()
    with progress((), "stages", "stage", len(stages), delay=3) as bar:
        while running or (ready and not failed):
            while ready and not failed and len(running) < jobs:
                stage = ready.pop(0)
                _log(stage).unlink(missing_ok=True)
                running[workers.submit(_reproduce, stage)] = stage
            bar.set_postfix_str(", ".join(map(_with_progress, running.values())))
            for future in wait(running, REDRAW_SECONDS[sys.stderr.isatty()], FIRST_COMPLETED).done:
                if isinstance(future.exception(), BrokenProcessPool):
                    raise WorldloomError(
                        f"a process was killed while running {' or '.join(running.values())}, "
                        "perhaps for lack of memory. Run again to resume, with fewer --jobs if so."
                    )
                stage = running.pop(future)
                for line in _worth_telling(stage, told):
                    bar.write(line, sys.stderr)
                if (entries := future.result()) is None:
                    failed.append(stage)
                    continue
                records.add(entries)
                order.done(stage)
                ready += order.get_ready()
                bar.update()
    if failed:
        raise _failure(failed[0])


def reproduce(targets: Sequence[str], jobs: int) -> int:
    """Returns how many stages were outdated, or came after one that was."""
    for file in (GRAPH_FILE, *filter(Path.exists, [PARAMS_FILE])):
        read_yaml(file)  # DVC's own parser may end in a traceback
    os.environ[JOBS] = str(jobs)
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cpu_count() // jobs)))
    run = uuid.uuid4().hex
    LOGS.mkdir(parents=True, exist_ok=True)
    records = _Records()
    try:
        planned = dvc_internals.planned(targets)
        # These fingerprint the code, and so tell DVC what else has changed.
        first = [s for s, needs in planned.items() if dvc_internals.always_runs(s) and not needs]
        with ProcessPoolExecutor(jobs, get_context("spawn"), _start_worker, (run,)) as workers:
            try:
                _run_all({name: [] for name in first}, workers, jobs, records)
                outdated = dvc_internals.outdated(planned, first)
                _run_all(outdated, workers, jobs, records)
            except (Exception, SystemExit):  # Ctrl-C reaches the stages by itself
                _stop(run)
                raise
    except BrokenProcessPool:
        raise WorldloomError("a process was killed between two stages. Run again.") from None
    finally:
        records.write()
    return len(outdated)
