"""DVC's cache: files by their hashes, and a record of each stage that was ever run."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from worldloom.evaluation.comparison.graph import parse_yaml

Hashes = dict[str, str]  # by path


@dataclass(frozen=True)
class Record:
    """One run of a stage. `counts` has the number of files in each folder that it read."""

    cmd: str | list[str]
    params: dict[str, Any]
    deps: Hashes
    outs: Hashes
    counts: dict[str, int]
    time: float

    @classmethod
    def parse(cls, entry: Mapping[str, Any], time: float = float("inf")) -> "Record":
        """From an entry of dvc.lock or of the run cache."""
        deps, outs = (entry.get(key, []) for key in ("deps", "outs"))
        return cls(
            entry["cmd"],
            entry.get("params", {}).get("params.yaml", {}),
            {dep["path"]: dep.get("md5") for dep in deps},
            {out["path"]: out.get("md5") for out in outs},
            {dep["path"]: dep.get("nfiles", 1) for dep in deps},
            time,
        )


def parse_lock(content: bytes | None) -> dict[str, Record]:
    entries = parse_yaml(content).get("stages", {})
    return {name: Record.parse(entry) for name, entry in entries.items()}


def md5(content: bytes) -> str:
    return hashlib.md5(content, usedforsecurity=False).hexdigest()


def hash_of(path: str, files: Hashes) -> str:
    """The hash that DVC gives `path`, if it is one of these `files` or holds just them."""
    if path in files:
        return files[path]
    listing = [{"md5": files[name], "relpath": name[len(path) + 1 :]} for name in sorted(files)]
    return md5(json.dumps(listing).encode()) + ".dir"


class Cache:
    def __init__(self, objects: Path, runs: Path) -> None:
        self._objects = objects
        self._runs = {path: path.read_bytes() for path in runs.glob("*/*/*") if not path.suffix}
        self._record = cache(self._parse)
        self.files_in = cache(self._files_in)

    def _parse(self, path: Path) -> Record:
        return Record.parse(parse_yaml(self._runs[path]), path.stat().st_mtime)

    def records(self, path: str) -> list[Record]:
        """The runs that name this path or one below it, the latest first."""
        found = (self._record(run) for run, text in self._runs.items() if path.encode() in text)
        return sorted(found, key=lambda record: -record.time)

    def read(self, hash: str) -> bytes | None:
        path = self._objects / hash[:2] / hash[2:]
        return path.read_bytes() if path.is_file() else None

    def _files_in(self, path: str, hash: str) -> Hashes | None:
        """An output's files, or None for a folder that is not in the cache."""
        if not hash.endswith(".dir"):
            return {path: hash}
        listing = self.read(hash)
        if listing is None:
            return None
        return {f"{path}/{file['relpath']}": file["md5"] for file in json.loads(listing)}
