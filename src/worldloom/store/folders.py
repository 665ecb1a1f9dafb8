"""Output folders that appear whole or not at all."""

import glob
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from worldloom.pipeline import processes, resume
from worldloom.pipeline.errors import WorldloomError

MANIFEST = "worldloom.json"
SCRATCH = ".partial"  # ends the name of a folder that is still being written


def _is_private(path: Path) -> bool:
    """Whether no other process writes this path."""
    return any(parent.suffix == SCRATCH for parent in path.parents) or path.is_relative_to(
        resume.ROOT.resolve()
    )


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield an empty folder that replaces `path` only if the block succeeds.

    Of the processes that share a stage, only the first keeps its folder.
    """
    path = path.resolve()
    rank = processes.rank()
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{path.name}.{rank}."
    if resume.FOLDER in os.environ:  # a stage holds a lock, so these are a killed run's
        for left in path.parent.glob(f"{glob.escape(prefix)}*{SCRATCH}"):
            shutil.rmtree(left, ignore_errors=True)
    with tempfile.TemporaryDirectory(SCRATCH, prefix, path.parent) as scratch:
        folder = Path(scratch, "new")
        folder.mkdir()
        yield folder
        if rank and not _is_private(path):
            return
        if path == Path.cwd() and not any(path.iterdir()):  # keep the shell's folder
            for child in folder.iterdir():
                shutil.move(child, path)
            return
        if path.exists():
            path.rename(Path(scratch, "old"))
        folder.rename(path)


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to. Its file replaces `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(SCRATCH, ".", path.parent) as scratch:
        yield Path(scratch, path.name)
        Path(scratch, path.name).replace(path)


def fresh_progress(label: str) -> Path | None:
    """`resume.progress_folder`, once what other params, inputs or code left beside it is gone."""
    folder = resume.progress_folder(label)
    if folder:
        folder.mkdir(parents=True, exist_ok=True)
        for stale in set(folder.parent.iterdir()) - {folder}:
            shutil.rmtree(stale, ignore_errors=True)
    return folder


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        json.dump(value, file, indent=2, allow_nan=False)
        file.write("\n")


def read_json(path: Path) -> Any:
    content = path.read_bytes()
    if not path.is_relative_to(resume.ROOT):  # progress is no input of its own
        resume.note(content)
    try:
        return json.loads(content)
    except ValueError as error:
        raise WorldloomError(f"{path}: not valid JSON: {error}") from None


def write_no_curves(curves: Path) -> None:
    """The folder that DVC expects of a training stage, where nothing was trained."""
    (curves / "plots/metrics").mkdir(parents=True, exist_ok=True)


def why_skipped(folder: Path) -> str | None:
    """The reason that `write_skipped` left in the folder, if it did."""
    path = folder / "skipped.json"
    return str(read_json(path)["reason"]) if path.is_file() else None


def write_skipped(folder: Path, reason: str, curves: Path | None = None) -> None:
    """The output of a stage that the data rules out."""
    write_json(folder / "skipped.json", {"reason": reason})
    if curves:
        write_no_curves(curves)
