"""A stage's saved progress, which only a run with the same params, inputs and code may use.

Whatever reads a param or an input calls `note`. A store's manifest holds its files' checksums, so
noting the manifest covers the store.
"""

import hashlib
import os
import sys
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path

from worldloom.pipeline.imports import module_hashes, recall_summaries, script_hashes
from worldloom.pipeline.links import file_states

# DVC deletes a failed stage's outputs, so this is none of them.
ROOT = Path("data/.progress")
SUMMARIES = ROOT / "modules.json"
FOLDER = "WORLDLOOM_PROGRESS"  # the variable that names the running stage's folder
LIBRARIES = ("torch", "numpy", "transformers", "av")

_noted: set[bytes] = set()
_modules: set[str] = set()


def note(value: object) -> None:
    """Make all progress that is saved from now on depend on `value`, by way of its repr."""
    if FOLDER in os.environ:
        _noted.add(hashlib.sha256(repr(value).encode()).digest())


def note_files(source: Path) -> None:
    """Note a user's file or folder by names, sizes and times, since it may hold terabytes."""

    if FOLDER in os.environ:
        note(file_states(source))


def note_modules(names: Iterable[str]) -> None:
    """Note the code of modules that the stage's script does not import by their names."""
    if FOLDER in os.environ:
        _modules.update(names)


def _code() -> bytes:
    recall_summaries(SUMMARIES)
    script = Path(sys.argv[0])
    hashes = script_hashes(script.parent, script.name) | module_hashes(_modules)
    return repr([sorted(hashes.items()), [version(name) for name in LIBRARIES]]).encode()


def progress_folder(label: str) -> Path | None:
    """Where one piece of the stage's work keeps its progress. None outside a stage."""
    if FOLDER not in os.environ:
        return None
    key = hashlib.sha256(b"".join([_code(), *sorted(_noted)])).hexdigest()[:24]
    return Path(os.environ[FOLDER], "".join(c if c.isalnum() else "_" for c in label), key)
