"""`worldloom.json`, which says what a store holds, and by which damage to it is found."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import BaseModel, PositiveInt, ValidationError

from worldloom.data.store.folders import MANIFEST, read_json, require_apart, staged, write_json
from worldloom.data.store.migrations import migrated_manifest
from worldloom.pipeline.errors import WorldloomError

FORMAT_VERSION = 2
# Shards hold nearly all of a store, so they are checked as they are read.
SHARD = re.compile(r"arrays\.zarr/.*/c(/\d+)+")


class Manifest(BaseModel, strict=True):
    kind: str
    format_version: PositiveInt
    details: dict[str, Any]
    files: dict[str, int]  # sizes in bytes
    checksums: dict[str, str]
    seal: str | None  # a hash of the rest

    def own_hash(self) -> str:
        content = json.dumps({name: value for name, value in self if name != "seal"})
        return hashlib.sha256(content.encode()).hexdigest()

    def verify(self, folder: Path, path: Path) -> None:
        recorded = self.checksums.get(path.relative_to(folder).as_posix())
        if recorded and recorded != _checksum(path):
            raise WorldloomError(f"{path}: damaged: its checksum has changed")


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def write_manifest(
    folder: Path, kind: str, details: dict[str, Any], checksums: Mapping[str, str] | None = None
) -> None:
    """Record the folder's kind, its format version, and the size and checksum of each file.

    `checksums` are those that are already known.
    """
    files = {path.relative_to(folder).as_posix(): path for path in _files(folder)}
    known = checksums or {}
    manifest = Manifest(
        kind=kind,
        format_version=FORMAT_VERSION,
        details=json.loads(json.dumps(details)),  # as it will be read
        files={name: path.stat().st_size for name, path in files.items()},
        checksums={name: known.get(name) or _checksum(path) for name, path in files.items()},
        seal=None,
    )
    write_json(folder / MANIFEST, dict(manifest) | {"seal": manifest.own_hash()})


def _parsed(path: Path) -> Manifest:
    content = read_json(path)
    version = content.get("format_version") if isinstance(content, dict) else None
    if isinstance(version, int) and version > FORMAT_VERSION:
        raise WorldloomError(
            f"{path.parent}: has format version {version}, and this worldloom reads up to "
            f"{FORMAT_VERSION}. Upgrade worldloom."
        )
    try:
        manifest = Manifest.model_validate(migrated_manifest(content))
    except ValidationError:
        raise WorldloomError(f"{path}: damaged: it is not a store's manifest") from None
    if manifest.seal not in (None, manifest.own_hash()):
        raise WorldloomError(f"{path}: damaged or edited: its checksum has changed")
    return manifest


def open_manifest(folder: Path, kind: str, verify: bool = False) -> Manifest:
    """The manifest, once every file is found whole.

    Zarr reads a missing chunk as zeros, so this check is what makes an unfinished copy an error.
    Checksums are compared too: those of shards only with `verify`.
    """
    if not (folder / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if folder.exists() else "no such folder"
        raise WorldloomError(f"{folder}: not a worldloom {kind} store: {cause}")
    manifest = _parsed(folder / MANIFEST)
    if manifest.kind != kind:
        raise WorldloomError(f"{folder}: is a {manifest.kind} store, not a {kind} store")
    for name, size in manifest.files.items():
        path = folder / name
        if not path.is_file():
            raise WorldloomError(f"{path}: missing, so the store is incomplete")
        if path.stat().st_size != size:
            raise WorldloomError(f"{path}: damaged: {path.stat().st_size} bytes, not {size}")
        if verify or not SHARD.fullmatch(name):
            manifest.verify(folder, path)
    return manifest


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    """The details given to `write_manifest`."""
    return open_manifest(folder, kind).details


def _require_replaceable(out: Path, kind: str) -> None:
    if not out.exists() or (out.is_dir() and not any(out.iterdir())):
        return
    manifest = _parsed(out / MANIFEST) if (out / MANIFEST).is_file() else None
    if manifest and manifest.kind != kind:
        raise WorldloomError(
            f"{out}: is a store of {manifest.kind}, so it will not be replaced by one of {kind}. "
            "Name another folder."
        )
    held = (path for path in out.rglob("*") if path.is_symlink() or not path.is_dir())
    names = {path.relative_to(out).as_posix() for path in held if path.name != ".DS_Store"}
    if not manifest or names - {MANIFEST, *manifest.files}:
        raise WorldloomError(
            f"{out}: holds files that are not a worldloom store's, so it will not be replaced. "
            "Name another folder."
        )


@contextmanager
def replacing_store(out: Path, kind: str, *inputs: Path) -> Iterator[Path]:
    """`staged`, for a folder that the user names. It replaces only a store of the same kind."""
    require_apart(out, *inputs)
    _require_replaceable(out, kind)
    with staged(out) as folder:
        yield folder
        _require_replaceable(out, kind)  # files may have been put there meanwhile


def digest(folder: Path) -> str:
    """A hash of the contents of every file in the folder."""
    return hashlib.sha256("".join(map(_checksum, _files(folder))).encode()).hexdigest()
