"""Per-episode sequences (frames, features, slots, masks) in sharded Zarr, indexed in Parquet.

Sequences of one name and row shape follow one another in the array `arrays.zarr/<name>/<shape>`, or
for a store written in parts, in `arrays.zarr/part<n>/<name>/<shape>`.
`episodes.parquet` has one row per episode; its columns `<name>.array`, `<name>.start` and
`<name>.stop` say where each sequence is.
"""

import math
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from worldloom.store.folders import staged
from worldloom.store.manifests import open_manifest, write_manifest
from worldloom.store.shards import Appender, Reader

ARRAYS, INDEX = "arrays.zarr", "episodes.parquet"
# A source with many frame sizes keeps a chunk for each; past this many the oldest is written out.
OPEN_ARRAYS = 32


def write_index(folder: Path, records: list[dict[str, Any]]) -> None:
    columns = dict.fromkeys(column for record in records for column in record)
    table = pa.table({column: [row.get(column) for row in records] for column in columns})
    pq.write_table(table, folder / INDEX)


class SequenceWriter:
    """Adds episodes to a store. Get one from `write_sequences`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        zarr.open_group(folder / ARRAYS, mode="w")
        self._appenders: dict[str, Appender] = {}
        self._records: list[dict[str, Any]] = []
        self.details: dict[str, Any] = {}

    def add(self, record: Mapping[str, Any], **sequences: np.ndarray | Iterable[np.ndarray]) -> int:
        """Store one episode and return the length of its first sequence.

        Each sequence is an array (T, ...), or blocks of one, so that it need not fit in memory.
        """
        row = self._written(record, sequences)
        first = next(iter(sequences))
        self._records.append(row)
        return int(row.get(f"{first}.stop", 0) - row.get(f"{first}.start", 0))

    def extend_last(self, record: Mapping[str, Any], **sequences: np.ndarray) -> None:
        """Give the last episode more columns and sequences."""
        self._records[-1] |= self._written(record, sequences)

    def _written(self, record: Mapping[str, Any], sequences: Mapping[str, Any]) -> dict[str, Any]:
        row = dict(record)
        for name, sequence in sequences.items():
            for block in [sequence] if isinstance(sequence, np.ndarray) else sequence:
                array = f"{name}/{'x'.join(map(str, block.shape[1:])) or 'scalar'}"
                appender = self._appender(array, block)
                row.setdefault(f"{name}.start", appender.rows)
                appender.append(block)
                row.update({f"{name}.array": array, f"{name}.stop": appender.rows})
        return row

    def drop_last(self) -> None:
        """Leave the last episode out of the index."""
        self._records.pop()

    def _appender(self, array: str, block: np.ndarray) -> Appender:
        appender = self._appenders.pop(array, None) or Appender(self._folder / ARRAYS, array, block)
        self._appenders[array] = appender  # most recently used last
        for idle in list(self._appenders.values())[-OPEN_ARRAYS - 1 : -OPEN_ARRAYS]:
            idle.end_chunk()
        return appender

    def _finish(self, kind: str) -> None:
        for appender in self._appenders.values():
            appender.close()
        write_index(self._folder, self._records)
        write_manifest(self._folder, kind, self.details)


@contextmanager
def write_sequences(path: Path, kind: str) -> Iterator[SequenceWriter]:
    """Yield a writer. The store appears at `path` only if the block succeeds."""
    with staged(path) as folder:
        writer = SequenceWriter(folder)
        yield writer
        writer._finish(kind)


class LazySequence:
    """One episode's rows, (T, ...). Indexes like an array, and reads only the rows asked for."""

    fps: float | None = None  # of an opened episode's frames, so that a model can check it

    def __init__(self, array: Reader, start: int, stop: int) -> None:
        self._array, self._start = array, start
        self.shape: tuple[int, ...] = (stop - start, *array.row_shape)
        self.dtype = array.dtype
        self.ndim = len(self.shape)
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        time, *rest = index if isinstance(index, tuple) else (index,)
        if time is Ellipsis or time is None:
            return self[:][index]
        rows = np.arange(len(self))[time]
        found = self._array.read(self._start + rows.ravel())
        if isinstance(time, slice):
            return found[(slice(None), *rest)]
        return found[(np.arange(rows.size).reshape(rows.shape), *rest)]

    def __iter__(self) -> Iterator[np.ndarray]:
        for block in self.blocks(self._array.chunk_rows):
            yield from block

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype=dtype)

    def blocks(self, rows: int) -> Iterator[np.ndarray]:
        for start in range(0, len(self), rows):
            yield self[start : start + rows]


class SequenceStore:
    """A finished store. `records` holds each episode's row of the index, `name` included."""

    def __init__(self, path: Path, kind: str, verify: bool = False) -> None:
        self.path = path
        self._manifest = open_manifest(path, kind, verify)
        self.details = self._manifest.details
        self.records: list[dict[str, Any]] = pq.read_table(path / INDEX).to_pylist()
        self._by_name = {record["name"]: record for record in self.records}
        self._arrays: dict[str, Reader] = {}

    def names(self, *splits: str) -> list[str]:
        """Episode names in stored order: all, or those in the given splits."""
        return [row["name"] for row in self.records if not splits or row["split"] in splits]

    def has(self, episode: str, sequence: str) -> bool:
        return self._by_name.get(episode, {}).get(f"{sequence}.array") is not None

    def sequence(self, episode: str, sequence: str) -> LazySequence:
        record = self._by_name[episode]
        array = record[f"{sequence}.array"]
        if array not in self._arrays:
            self._arrays[array] = Reader(
                self.path / ARRAYS / array, partial(self._manifest.verify, self.path)
            )
        return LazySequence(
            self._arrays[array], record[f"{sequence}.start"], record[f"{sequence}.stop"]
        )

    def read_many(self, episodes: Iterable[str], sequence: str) -> Iterator[np.ndarray]:
        """Each episode's whole sequence."""
        return (self.sequence(episode, sequence)[:] for episode in episodes)


class Joined:
    """Stores about the same episodes, read as one. The first gives the names and splits."""

    def __init__(self, *stores: SequenceStore) -> None:
        self.stores = stores

    def _holding(self, sequence: str) -> SequenceStore:
        holds = (s for s in self.stores if s.records and f"{sequence}.array" in s.records[0])
        return next(holds, self.stores[0])

    def having(self, sequence: str, split: str) -> list[str]:
        """The episodes of a split that have this sequence."""
        store = self._holding(sequence)
        return [name for name in self.stores[0].names(split) if store.has(name, sequence)]

    def sequence(self, episode: str, sequence: str) -> LazySequence:
        return self._holding(sequence).sequence(episode, sequence)

    def read_many(self, episodes: Iterable[str], sequence: str) -> Iterator[np.ndarray]:
        return self._holding(sequence).read_many(episodes, sequence)
