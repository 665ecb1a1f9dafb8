"""The one exception that means "the input is wrong", as opposed to "the code is wrong"."""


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
