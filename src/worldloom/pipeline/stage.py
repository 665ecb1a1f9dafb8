"""The entry point that every stage script shares."""

import gc
import os
import shutil
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import PositiveInt

from worldloom.pipeline import processes, resume
from worldloom.pipeline.errors import WorldloomError, describe, exit_on_signals
from worldloom.pipeline.params import machine_param
from worldloom.pipeline.staleness import inputs_unchanged

INTERRUPTED = 130  # a shell's exit code for Ctrl-C
STEP = "WORLDLOOM_STEP"  # tells the workers which of a stage's steps they share

Step = Callable[..., None]


@contextmanager
def _progress_kept() -> Iterator[None]:
    """Keep the stage's progress until the block succeeds."""
    script = Path(sys.argv[0])
    folder = resume.ROOT / "-".join([script.parent.name, script.stem, *sys.argv[1:]])
    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{folder}.lock")
    try:
        lock.acquire(timeout=0)
    except Timeout:  # DVC was killed, and its stage lived on
        print("Waiting for an earlier run of this stage to end.", file=sys.stderr)
        lock.acquire()
    os.environ[resume.FOLDER] = str(folder)
    try:
        yield
        shutil.rmtree(folder, ignore_errors=True)
    finally:
        del os.environ[resume.FOLDER]
        lock.release()


def _work(step: Step) -> None:
    wanted = int(os.environ[processes.WORKER])
    if processes.count() != wanted:
        raise WorldloomError(
            f"processes is {wanted}, but {processes.LAUNCHER} started {processes.count()}"
        )
    processes.join()
    step(*sys.argv[1:])
    processes.leave()


def run(*steps: Step, distributed: Collection[Step] = ()) -> None:
    """Call each step with the command's arguments. Bad input ends in one line, not a traceback.

    The `distributed` ones run in as many processes as the param `processes` says.
    """
    exit_on_signals()
    gc.freeze()  # or the collector walks all of torch's modules again, and once more at the exit
    try:
        if processes.is_worker():
            with inputs_unchanged(sys._getframe()):
                return _work(steps[int(os.environ[STEP])])
        with _progress_kept(), inputs_unchanged(sys._getframe()):
            for number, step in enumerate(steps):
                if step in distributed and (count := machine_param("processes", PositiveInt)) > 1:
                    os.environ[STEP] = str(number)
                    processes.launch(count, sys.argv)
                else:
                    step(*sys.argv[1:])
    except (WorldloomError, OSError) as error:
        sys.exit(f"error: {describe(error)}")
    except KeyboardInterrupt:
        print("Interrupted. `dvc repro` resumes from the saved progress.", file=sys.stderr)
        sys.exit(INTERRUPTED)
