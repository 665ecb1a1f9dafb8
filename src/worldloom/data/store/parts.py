"""Writing a store in parts, which outlive an interruption and which processes can share out."""

import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from worldloom.data.store.folders import MANIFEST, fresh_progress, read_json, staged
from worldloom.data.store.manifests import write_manifest
from worldloom.data.store.sequences import (
    ARRAYS,
    SequenceStore,
    SequenceWriter,
    write_index,
    write_sequences,
)
from worldloom.pipeline import processes
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import Bar, progress

T = TypeVar("T")
# The parts depend on the items alone, so every episode has the same neighbours in a batch, and so
# the same rounding, however many processes there are.
MIN_ITEMS, MAX_PARTS = 16, 64


def _link(source: str, target: str) -> None:
    try:
        os.link(source, target)
    except OSError:  # the file system has no hard links
        shutil.copyfile(source, target)


def _opened(part: Path, kind: str) -> SequenceStore:
    try:
        return SequenceStore(part, kind, verify=True)
    except WorldloomError as error:
        shutil.rmtree(part, ignore_errors=True)
        raise WorldloomError(f"{error}. That progress is dropped: run `dvc repro` again.") from None


def _join(parts: list[Path], out: Path, kind: str) -> None:
    """Each part's arrays become arrays of the store, so that nothing is compressed again."""
    records: list[dict[str, Any]] = []
    details: dict[str, Any] = {}
    checksums = {}
    with staged(out) as folder:
        (folder / ARRAYS).mkdir()
        shutil.copyfile(parts[0] / ARRAYS / "zarr.json", folder / ARRAYS / "zarr.json")
        for number, part in enumerate(parts):
            store = _opened(part, kind)
            prefix = f"part{number}"
            shutil.copytree(part / ARRAYS, folder / ARRAYS / prefix, copy_function=_link)
            for name, checksum in read_json(part / MANIFEST)["checksums"].items():
                checksums[name.replace(ARRAYS, f"{ARRAYS}/{prefix}")] = checksum
            records += [
                row | {k: f"{prefix}/{v}" for k, v in row.items() if k.endswith(".array") and v}
                for row in store.records
            ]
            details = overlaid(details, store.details)
        write_index(folder, records)
        known = {name: found for name, found in checksums.items() if name.startswith(ARRAYS)}
        write_manifest(folder, kind, details, known)


def write_in_parts(
    out: Path,
    kind: str,
    items: Sequence[T],
    write: Callable[[SequenceWriter, Sequence[T], Bar], None],
    label: str,
) -> None:
    """Make a store from calls of `write` on runs of the `items`. It moves the bar by one an item.

    What `write` stores must depend on its own items alone.
    """
    saved = fresh_progress(label)
    if not saved:
        with write_sequences(out, kind) as writer, progress((), label, "video", len(items)) as bar:
            return write(writer, items, bar)
    size = MIN_ITEMS * max(1, -(-len(items) // (MIN_ITEMS * MAX_PARTS)))
    parts = {saved / str(at): items[at : at + size] for at in range(0, max(1, len(items)), size)}
    own = list(parts)[processes.rank() :: processes.count()]
    left = [part for part in own if not part.exists()]
    if len(left) < len(own):
        print(f"{label}: resuming, with {len(own) - len(left)} of {len(own)} parts done")
    with progress((), label, "video", sum(len(parts[part]) for part in left)) as bar:
        for part in left:
            with write_sequences(part, kind) as writer:
                write(writer, parts[part], bar)
    processes.wait_for_all()
    _join(list(parts), out, kind)
    processes.wait_for_all()  # only the first puts `out` in place, and any may read it next
