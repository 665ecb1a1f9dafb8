"""How a program ends early: on bad input, as opposed to wrong code, and on a signal."""

import signal
import sys


class WorldloomError(Exception):
    """A problem that the user can fix. The message names the file or key, and the cause."""


def describe(error: WorldloomError | OSError) -> str:
    """One line. A failed write, as on a full disk, often names no file."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename or 'cannot write or read a file'}: {error.strerror}"
    return str(error)


def printable(text: str) -> str:
    """The bytes of a file's name that are not UTF-8 are spelled out, as in `caf\\xe9`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def exit_on_signals() -> None:
    """Leave through every `finally` when told to stop, as Ctrl-C does. `nohup` is respected."""
    for number in (signal.SIGTERM, signal.SIGHUP) if sys.platform != "win32" else ():
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
