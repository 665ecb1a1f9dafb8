"""Outputs that appear whole or not at all, and never in the place of an input."""

import glob
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os.path import normpath, realpath
from pathlib import Path
from typing import Any

from filelock import FileLock

from worldloom.pipeline import processes, resume
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.links import walk

MANIFEST = "worldloom.json"
SCRATCH = ".partial"  # ends the name of a folder that is still being written


def _with_linked(source: Path) -> Iterator[Path]:
    yield source
    for folder, subfolders, files in walk(source):
        yield from filter(Path.is_symlink, (folder / name for name in subfolders + files))


def require_apart(out: Path, *inputs: Path | None) -> None:
    """Refuse an output that is one of a command's inputs, lies inside one or holds one.

    Links count, both those that name an input and those inside it.
    """
    # A link is itself replaced by some writers, and written through by others.
    places = {Path(realpath(out)), Path(normpath(Path(realpath(out.parent), out.name)))}
    for source in filter(None, inputs):
        for read in filter(Path.exists, _with_linked(source)):
            if out.is_file() and out.samefile(read):
                cause = f"is the input {read}"
            elif any(place.is_relative_to(read.resolve()) for place in places):
                cause = f"is inside the source {source}"
            elif read.resolve().is_relative_to(realpath(out)):
                cause = f"holds the input {read}"
            else:
                continue
            raise WorldloomError(f"{out}: {cause}, which is never written to. Name another place.")


@contextmanager
def _scratch(path: Path) -> Iterator[Path]:
    """A hidden folder beside `path`, which holds an empty `new`. Those of killed runs are removed.

    A live run is known by its lock, which it takes before it makes `new`.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{path.name[:50]}."
    for left in path.parent.glob(f"{glob.escape(prefix)}*{SCRATCH}"):
        with suppress(OSError):  # it is locked, gone or another user's
            if {"new", "old"} & {child.name for child in left.iterdir()}:
                with FileLock(left / "lock", timeout=0):
                    pass
                shutil.rmtree(left)
    with (
        tempfile.TemporaryDirectory(SCRATCH, prefix, path.parent) as scratch,
        FileLock(Path(scratch, "lock")),
    ):
        Path(scratch, "new").mkdir()
        yield Path(scratch)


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
    with _scratch(path) as scratch:
        folder, old = scratch / "new", scratch / "old"
        yield folder
        if processes.rank() and not _is_private(path):
            return
        if path == Path.cwd() and not any(path.iterdir()):  # keep the shell's folder
            for child in folder.iterdir():
                shutil.move(child, path)
            return
        try:
            if path.exists():
                path.rename(old)
            folder.rename(path)
        finally:
            if old.exists() and not path.exists():  # stopped between the two
                old.rename(path)


@contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yield a path to write to. Its file replaces `path` only if the block succeeds."""
    with _scratch(path) as scratch:
        file = scratch / "new" / path.name
        yield file
        file.replace(path)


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


def parse_json(content: str | bytes, where: object) -> Any:
    try:
        return json.loads(content)
    except RecursionError:
        raise WorldloomError(f"{where}: its JSON is nested too deeply") from None
    except ValueError as error:
        raise WorldloomError(f"{where}: not valid JSON: {error}") from None


def read_json(path: Path) -> Any:
    content = path.read_bytes()
    if not path.is_relative_to(resume.ROOT):  # progress is no input of its own
        resume.note(content)
    return parse_json(content, path)


def write_no_curves(curves: Path) -> None:
    """The folder that DVC expects of a training stage, where nothing was trained."""
    (folder := curves / "plots/metrics").mkdir(parents=True, exist_ok=True)
    if not any(folder.iterdir()):  # DVC would warn of that
        (folder / "none.tsv").write_text("step\tloss\n")


def why_skipped(folder: Path) -> str | None:
    """The reason that `write_skipped` left in the folder, if it did."""
    path = folder / "skipped.json"
    return str(read_json(path)["reason"]) if path.is_file() else None


def write_skipped(folder: Path, reason: str, curves: Path | None = None) -> None:
    """The output of a stage that the data rules out."""
    write_json(folder / "skipped.json", {"reason": reason})
    if curves:
        write_no_curves(curves)
