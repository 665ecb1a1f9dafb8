"""Running one stage in several processes, each of which knows its `rank` among their `count`."""

import os
import shlex
import socket
import subprocess
import sys
import time

from worldloom.pipeline.errors import WorldloomError

LAUNCHER = "WORLDLOOM_LAUNCHER"
# Only `launch` sets this, so a stray RANK from a cluster's scheduler changes nothing.
WORKER = "WORLDLOOM_WORKER"


def is_worker() -> bool:
    return WORKER in os.environ


def rank() -> int:
    return int(os.environ["RANK"]) if is_worker() else 0


def count() -> int:
    return int(os.environ["WORLD_SIZE"]) if is_worker() else 1


def join() -> None:
    """Connect this worker to the others, and give it a GPU of its own if there are any."""
    from datetime import timedelta

    import torch

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    backend = "cpu:gloo,cuda:nccl" if torch.cuda.is_available() else "gloo"
    # One worker may have hours more to extract than another. The launcher notices a dead one.
    torch.distributed.init_process_group(backend, timeout=timedelta(days=7))


def wait_for_all() -> None:
    if count() > 1:
        import torch

        torch.distributed.all_reduce(torch.zeros(1))


def leave() -> None:
    import torch

    wait_for_all()
    torch.distributed.destroy_process_group()


def _local_settings(processes: int) -> list[dict[str, str]]:
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
        "WORLD_SIZE": str(processes),
        "OMP_NUM_THREADS": os.environ.get(
            "OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // processes))
        ),
    }
    return [shared | {"RANK": str(n), "LOCAL_RANK": str(n)} for n in range(processes)]


def launch(processes: int, script: list[str]) -> None:
    """Run `script` in that many workers, and stop them all as soon as one fails.

    They start on this machine, or through the torchrun command in the variable LAUNCHER.
    """
    launcher = shlex.split(os.environ.get(LAUNCHER, ""))
    workers = [
        subprocess.Popen(
            [*(launcher or [sys.executable]), *script],
            env=os.environ | own | {WORKER: str(processes)},
        )
        for own in ([{}] if launcher else _local_settings(processes))
    ]
    try:
        while None in (codes := [worker.poll() for worker in workers]) and not any(codes):
            time.sleep(0.05)
    finally:
        for worker in workers:
            # A launcher must live long enough to stop its own workers.
            worker.terminate() if launcher else worker.kill()
            worker.wait()
    if any(codes):
        # A killed worker takes the others down with it, so it is the one to name.
        code, number = min((code, number) for number, code in enumerate(codes) if code)
        who = launcher[0] if launcher else f"worker {number} of {processes}"
        how = f"was killed by signal {-code}" if code < 0 else f"failed with exit code {code}"
        print(file=sys.stderr)  # a dead worker leaves its progress bar's line open
        raise WorldloomError(f"{who} {how}. `dvc repro` resumes from the saved progress.")
