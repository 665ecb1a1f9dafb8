"""A process that imports the large libraries once, and forks each stage of one DVC command.

It holds no code of worldloom's or of a user's, so none can go stale in it, and it ends with DVC.
It is run as a script, by `warm_start.py`: `fork_server.py LISTENING_DESCRIPTOR DVC_PID`.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import struct
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil

LIBRARIES = (
    "pydantic.main",
    "typer",
    "joblib",
    "gymnasium",
    "pandas",
    "pyarrow.dataset",
    "pyarrow.parquet",
    "zarr",
    "av",
    "cv2",
    "scipy.optimize",
    "scipy.stats",
    "matplotlib.figure",
    "torch",
    "torch._dynamo",  # every optimiser imports it
    "dvclive",
    "dvc.repo",
    "dulwich.porcelain",
    "transformers.modeling_utils",
    "transformers.models.auto.modeling_auto",
    "transformers.models.dinov2.modeling_dinov2",
)
DRIVERS = ("/dev/nvidia", "/dev/kfd", "/dev/dri", "/dev/dxg")
STARTED = b"+"
STREAMS = {"stdin": "r", "stdout": "w", "stderr": "w"}
POLL_SECONDS = 0.02


def is_per_stage(variable: str) -> bool:
    """Whether a shell or DVC may set it anew for each stage. No library reads these on import."""
    return variable.startswith("DVC_") or variable in ("_", "SHLVL", "PWD", "OLDPWD")


def is_ours(connection: socket.socket) -> bool:
    """Whether the other end is this user's. Any user can reach an abstract socket."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    return bool(struct.unpack("iII", credentials)[1] == os.getuid())


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    return False


def _holds_a_device() -> bool:
    """A GPU's driver that a library has started cannot be used in a fork."""
    opened = (os.path.realpath(file) for file in Path("/proc/self/fd").iterdir())
    return any(path.startswith(DRIVERS) for path in opened)


def _preloaded(dvc: psutil.Process) -> bool:
    """Whether forks can work. A library that fails will say so in the stage that needs it."""
    try:
        for name in LIBRARIES:
            if is_alive(dvc):
                import_module(name)
    except Exception:
        return False
    gc.freeze()  # or each fork's collector would copy every page
    return not _holds_a_device()


def _become(program: dict[str, Any], streams: list[int]) -> None:
    """Take the place of the client."""
    for number, (name, mode) in enumerate(STREAMS.items()):
        os.dup2(streams[number], number)
        os.close(streams[number])
        old = getattr(sys, name)
        by_line = name == "stderr" or old.write_through or os.isatty(number)
        new = os.fdopen(number, mode, 1 if by_line else -1, old.encoding, old.errors, closefd=False)
        setattr(sys, name, new)
    if program["interruptible"]:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    os.chdir(program["folder"])
    for variable in list(filter(is_per_stage, os.environ)):
        del os.environ[variable]
    os.environ.update(program["variables"])
    sys.path[:] = program["path"]
    sys.argv = program["arguments"]


def _run_script(succeeded: socket.socket) -> None:
    """Python takes half a second to tear these libraries down, which DVC need not wait for."""
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
    except SystemExit as ending:
        if ending.code:
            raise
    sys.stdout.flush()
    succeeded.sendall(b"0")


def _watch(child: int, succeeded: socket.socket, client: socket.socket) -> None:
    """Send the client the exit code of its stage. If the client is killed, so is the stage."""
    while not (ended := os.waitpid(child, os.WNOHANG))[0]:
        ready = select.select([client, succeeded], [], [], POLL_SECONDS)[0]
        if succeeded in ready:
            with suppress(BrokenPipeError):
                client.sendall(b"0")
            os.waitpid(child, 0)
            return
        if client in ready:  # it sends nothing more, so it has closed
            os.kill(child, signal.SIGKILL)
    with suppress(BrokenPipeError):
        client.sendall(str(os.waitstatus_to_exitcode(ended[1])).encode())


def serve(listener: socket.socket, dvc: psutil.Process) -> None:
    """One stage at a time, as DVC runs them. One that is turned away does its own work."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the stage through its group
    can_fork = _preloaded(dvc)
    while is_alive(dvc):
        if not select.select([listener], [], [], 10 * POLL_SECONDS)[0]:
            continue
        with listener.accept()[0] as client:
            if not (can_fork and is_ours(client)):
                continue
            streams = socket.recv_fds(client, 1, len(STREAMS))[1]
            with client.makefile("rb") as request:
                program = json.loads(request.readline())
            client.sendall(STARTED)
            ours, forks = socket.socketpair()
            with ours, forks:
                if not (child := os.fork()):
                    listener.close()
                    client.close()
                    _become(program, streams)
                    return _run_script(forks)
                for stream in streams:
                    os.close(stream)
                _watch(child, ours, client)


if __name__ == "__main__":
    serve(socket.socket(fileno=int(sys.argv[1])), psutil.Process(int(sys.argv[2])))
