"""Running one stage in several processes, each of which knows its `rank` among their `count`."""

import logging
import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
import time
from datetime import timedelta
from typing import Any, TypeVar

from worldloom.pipeline.errors import WorldloomError

LAUNCHER = "WORLDLOOM_LAUNCHER"
# Only `launch` sets this, so a stray RANK from a cluster's scheduler changes nothing.
WORKER = "WORLDLOOM_WORKER"
JOBS = "WORLDLOOM_JOBS"  # `worldloom run` tells its stages how many of them run at once
T = TypeVar("T")


def is_worker() -> bool:
    return WORKER in os.environ


def rank() -> int:
    return int(os.environ["RANK"]) if is_worker() else 0


def count() -> int:
    return int(os.environ["WORLD_SIZE"]) if is_worker() else 1


def local_count() -> int:
    """Those on this machine."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", count())) if is_worker() else 1


def local_rank() -> int:
    return int(os.environ.get("LOCAL_RANK", rank())) if is_worker() else 0


def stages_at_once() -> int:
    return int(os.environ.get(JOBS, 1))


def cores() -> int:
    """Those that this process may use, within a container's quota or a scheduler's allocation."""
    from joblib import cpu_count  # here, so that a stage with no need of it starts sooner

    return int(cpu_count())


def backend(processes: int, gpus: int) -> str:
    """For a machine. NCCL cannot have two ranks on one GPU, and gloo can."""
    return "cpu:gloo,cuda:nccl" if processes <= gpus else "gloo"


def _end_with_parent() -> None:
    """torchrun gives each worker a session of its own, which a kill of the stage does not reach."""
    parent = os.getppid()
    while os.getppid() == parent:
        time.sleep(0.1)
    os.kill(os.getpid(), signal.SIGKILL)


def join() -> None:
    """Connect this worker to the others, and give it a GPU if there are any."""
    import torch

    threading.Thread(target=_end_with_parent, daemon=True).start()
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0  # 0 with an old driver
    if gpus:
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % gpus)
    # One worker may have hours more to extract than another. The launcher notices a dead one.
    torch.distributed.init_process_group(backend(local_count(), gpus), timeout=timedelta(days=7))


def wait_for_all() -> None:
    if count() > 1:
        import torch

        torch.distributed.all_reduce(torch.zeros(1))


def from_all(value: T) -> list[T]:
    """Each process's value, by rank. Every process must call this."""
    values: list[Any] = [value] * count()
    if count() > 1:
        import torch

        torch.distributed.all_gather_object(values, value)
    return values


def leave() -> None:
    import torch

    wait_for_all()
    torch.distributed.destroy_process_group()


def _failure(who: str, code: int) -> WorldloomError:
    how = f"was killed by signal {-code}" if code < 0 else f"failed with exit code {code}"
    print(file=sys.stderr)  # a dead worker leaves its progress bar's line open
    return WorldloomError(f"{who} {how}. `dvc repro` resumes from the saved progress.")


def _torchrun_here(processes: int, script: list[str]) -> None:
    """Within this process, so that a failure ends in one line and not in torchrun's traceback."""
    from torch.distributed import run as torchrun
    from torch.distributed.elastic.multiprocessing import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError

    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, cores() // processes)))
    logging.disable(logging.ERROR)
    options = f"--nproc-per-node {processes} --master-addr 127.0.0.1 --master-port {port}"
    try:
        torchrun.run(torchrun.parse_args([*options.split(), "--", *script]))
    except SignalException:
        raise KeyboardInterrupt from None
    except ChildFailedError as error:
        # torchrun stops the rest with SIGTERM. A killed worker takes others down, so it is named.
        failures = [(failure.exitcode, number) for number, failure in error.failures.items()]
        code, number = min(failures, key=lambda found: (found[0] == -signal.SIGTERM, found))
        raise _failure(f"worker {number} of {processes}", code) from None


def _torchrun_by(launcher: list[str], script: list[str]) -> None:
    with subprocess.Popen([*launcher, *script]) as started:
        try:
            code = started.wait()
        finally:
            started.terminate()  # and not kill: it must live long enough to stop its workers
    if code:
        raise _failure(launcher[0], code)


def launch(processes: int, script: list[str]) -> None:
    """Run `script` in that many workers by torchrun: here, or by the command in LAUNCHER."""
    os.environ[WORKER] = str(processes)
    try:
        if launcher := shlex.split(os.environ.get(LAUNCHER, "")):
            _torchrun_by(launcher, script)
        else:
            _torchrun_here(processes, script)
    finally:
        del os.environ[WORKER]
