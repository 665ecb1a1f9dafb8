"""Output folders that appear whole or not at all, and that say what they hold."""

import hashlib
import json
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from worldloom.errors import WorldloomError

MANIFEST = "worldloom.json"
FORMAT_VERSION = 1


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield an empty folder that replaces `path` only if the block succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(".partial", f".{path.name}.", path.parent) as scratch:
        folder = Path(scratch, "new")
        folder.mkdir()
        yield folder
        if path == Path.cwd() and not any(path.iterdir()):  # keep the shell's folder
            for child in folder.iterdir():
                shutil.move(child, path)
            return
        if path.exists():
            path.rename(Path(scratch, "old"))
        folder.rename(path)


def write_json(path: Path, value: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise WorldloomError(f"{path}: not valid JSON: {error}") from None


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def write_manifest(folder: Path, kind: str, details: dict[str, Any]) -> None:
    """Record the folder's kind, its format version and the size of each file in it."""
    sizes = {path.relative_to(folder).as_posix(): path.stat().st_size for path in _files(folder)}
    manifest = {"kind": kind, "format_version": FORMAT_VERSION, "details": details, "files": sizes}
    write_json(folder / MANIFEST, manifest)


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    """The details given to `write_manifest`, once every file is found whole.

    Zarr reads a missing chunk as zeros, so this check is what makes an unfinished copy an error.
    """
    if not (folder / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if folder.exists() else "no such folder"
        raise WorldloomError(f"{folder}: not a worldloom {kind} store: {cause}")
    manifest = read_json(folder / MANIFEST)
    if manifest["kind"] != kind:
        raise WorldloomError(f"{folder}: is a {manifest['kind']} store, not a {kind} store")
    if manifest["format_version"] > FORMAT_VERSION:
        raise WorldloomError(
            f"{folder}: has format version {manifest['format_version']}, and this worldloom reads "
            f"up to {FORMAT_VERSION}. Upgrade worldloom."
        )
    for name, size in manifest["files"].items():
        path = folder / name
        if not path.is_file():
            raise WorldloomError(f"{path}: missing, so the store is incomplete")
        if path.stat().st_size != size:
            raise WorldloomError(f"{path}: damaged: {path.stat().st_size} bytes, not {size}")
    return dict(manifest["details"])


def digest(folder: Path) -> str:
    """A hash of the contents of every file in the folder."""
    combined = hashlib.sha256()
    for path in _files(folder):
        with path.open("rb") as file:
            combined.update(hashlib.file_digest(file, "sha256").digest())
    return combined.hexdigest()


def write_skipped(folder: Path, reason: str, curves: Path | None = None) -> None:
    """The output of a stage that the data rules out, and the empty `curves` that DVC expects."""
    write_json(folder / "skipped.json", {"reason": reason})
    if curves:
        (curves / "plots/metrics").mkdir(parents=True, exist_ok=True)
