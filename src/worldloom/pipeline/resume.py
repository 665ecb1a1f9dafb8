"""A stage's saved progress, which only a run with the same params, inputs and code may use.

Whatever reads a param or an input calls `note`. A store's manifest holds its files' checksums, so
noting the manifest covers the store.
"""

import hashlib
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

# DVC deletes a failed stage's outputs, so this is none of them.
ROOT = Path("data/.progress")
FOLDER = "WORLDLOOM_PROGRESS"  # the variable that names the running stage's folder
LIBRARIES = ("torch", "numpy", "transformers", "av")

_noted: set[bytes] = set()


def note(value: object) -> None:
    """Make all progress that is saved from now on depend on `value`, by way of its repr."""
    if FOLDER in os.environ:
        _noted.add(hashlib.sha256(repr(value).encode()).digest())


def note_files(source: Path) -> None:
    """Note a user's file or folder by names, sizes and times, since it may hold terabytes."""

    def described() -> Iterator[tuple[str, int, int]]:
        yield str(source), source.stat().st_size, source.stat().st_mtime_ns
        for folder, _, names in os.walk(source, followlinks=True):
            for name in names:
                with suppress(OSError):  # a broken link
                    found = Path(folder, name).stat()
                    yield f"{folder}/{name}", found.st_size, found.st_mtime_ns

    if FOLDER in os.environ:
        note(sorted(described()))


@cache
def _code() -> bytes:
    files = [Path(sys.argv[0]), *sorted(Path(__file__).parent.rglob("*.py"))]
    versions = " ".join(version(library) for library in LIBRARIES)
    return (
        hashlib.sha256(b"".join(path.read_bytes() for path in files)).digest() + versions.encode()
    )


def progress_folder(label: str) -> Path | None:
    """Where one piece of the stage's work keeps its progress. None outside a stage."""
    if FOLDER not in os.environ:
        return None
    key = hashlib.sha256(b"".join([_code(), *sorted(_noted)])).hexdigest()[:24]
    return Path(os.environ[FOLDER], "".join(c if c.isalnum() else "_" for c in label), key)
