"""Sparing each stage the seconds that importing torch and the rest takes, by a fork server."""

import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import psutil

from worldloom.pipeline import fork_server
from worldloom.pipeline.fork_server import is_per_stage
from worldloom.pipeline.graph import STAGE

COLD = "WORLDLOOM_COLD_START"


def _dvc() -> psutil.Process | None:
    """The process that started this stage, above any shell."""
    with suppress(psutil.Error):
        return next((p for p in psutil.Process().parents() if STAGE not in p.environ()), None)
    return None


def _address(dvc: psutil.Process) -> str:
    """Libraries read variables as they are imported, so other variables get another server."""
    variables = {key: value for key, value in os.environ.items() if not is_per_stage(key)}
    identity = json.dumps([dvc.pid, os.getuid(), sys.executable, variables], sort_keys=True)
    return f"\0worldloom-{hashlib.sha256(identity.encode()).hexdigest()}"


def _start_server(listener: socket.socket, dvc: psutil.Process) -> None:
    listener.listen()
    subprocess.Popen(
        [sys.executable, "-P", fork_server.__file__, str(listener.fileno()), str(dvc.pid)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[listener.fileno()],
    )


def _handed_over(server: socket.socket) -> bool:
    own = {key: value for key, value in os.environ.items() if is_per_stage(key)}
    program = {
        "arguments": sys.argv,
        "path": sys.path,
        "folder": os.getcwd(),
        "variables": own | {COLD: "1"},
        "interruptible": signal.getsignal(signal.SIGINT) != signal.SIG_IGN,
    }
    socket.send_fds(server, [b" "], range(len(fork_server.STREAMS)))
    server.sendall(f"{json.dumps(program)}\n".encode())
    return server.recv(1) == fork_server.STARTED


def _end_as_the_fork_does(server: socket.socket) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the fork gets it too, and says what happened
    code = int(server.recv(16) or -signal.SIGKILL)
    sys.exit(code if code >= 0 else 128 - code)  # as a shell reports a signal


def continue_in_a_fork() -> None:
    """Under DVC on Linux, run this program again in the server's fork, and exit with its code.

    It returns where the caller must do the work: in the fork, in the stage that starts the server,
    and if the server declines. macOS's libraries do not survive a fork.
    """
    if sys.platform != "linux" or os.environ.get(COLD) or STAGE not in os.environ:
        return
    if not (dvc := _dvc()):
        return
    handed_over = False
    with socket.socket(socket.AF_UNIX) as channel:
        with suppress(OSError):
            if channel.connect_ex(_address(dvc)):
                channel.bind(_address(dvc))
                _start_server(channel, dvc)
            else:
                handed_over = fork_server.is_ours(channel) and _handed_over(channel)
        if handed_over:
            _end_as_the_fork_does(channel)
