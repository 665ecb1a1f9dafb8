"""Per-episode sequences (frames, features, slots, masks) in sharded Zarr arrays.

Zarr's own `append` reads a whole shard and writes it again, which takes several times its size in
memory. A shard is its compressed chunks followed by their index, so here it grows as a file.
Zarr also takes a millisecond or more for any read, and a training batch makes hundreds.

Sequences of one name and row shape follow one another in the array `arrays.zarr/<name>/<shape>`, or
for a store written in parts, in `arrays.zarr/part<n>/<name>/<shape>`.
`episodes.parquet` has one row per episode; its columns `<name>.array`, `<name>.start` and
`<name>.stop` say where each sequence is.
"""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr
from numcodecs import CRC32C, Blosc
from zarr.codecs import BloscCodec, BloscShuffle, Crc32cCodec

from worldloom.data.store.folders import staged
from worldloom.data.store.manifests import open_manifest, write_manifest
from worldloom.data.store.migrations import whole_shard_check
from worldloom.pipeline.errors import WorldloomError

CHUNK_BYTES = 1 << 16  # small, since a training window is read by decompressing its chunks
CHUNKS_PER_SHARD = 1024  # large shards keep the files few
ABSENT = 2**64 - 1  # the offset and length of a chunk that a shard lacks
CHECKSUM = CRC32C(location="end")

ARRAYS, INDEX = "arrays.zarr", "episodes.parquet"
# A source with many frame sizes keeps a chunk for each; past this many the oldest is written out.
OPEN_ARRAYS = 32


def _shard_path(folder: Path, shard: int, ndim: int) -> Path:
    return folder / f"c/{shard}{'/0' * (ndim - 1)}"


class Appender:
    """Writes a new array at `folder / name`, of rows like those of `example`."""

    def __init__(self, folder: Path, name: str, example: np.ndarray) -> None:
        row = example.shape[1:]
        self._dtype = example.dtype.newbyteorder("<")
        chunk_rows = max(1, CHUNK_BYTES // max(1, math.prod(row) * example.itemsize))
        shuffle = example.itemsize > 1  # shuffled pixels are both larger and slower
        self._blosc = Blosc("zstd", 1, Blosc.SHUFFLE if shuffle else Blosc.NOSHUFFLE)
        self._array = zarr.create_array(
            folder,
            name=name,
            shape=(0, *row),
            dtype=self._dtype,
            chunks=(chunk_rows, *row),
            shards=(chunk_rows * CHUNKS_PER_SHARD, *row),
            compressors=[
                BloscCodec(
                    cname="zstd",
                    clevel=1,
                    shuffle=BloscShuffle.shuffle if shuffle else BloscShuffle.noshuffle,
                ),
                Crc32cCodec(),
            ],
        )
        self._folder, self._chunk_rows = folder / name, chunk_rows
        self._chunk_shape = chunk_rows, *row
        self.rows = 0
        # Rows are copied here. Keeping a caller's small tensors would stop the heap from reusing
        # the large blocks freed around them, and memory would grow with the episodes.
        self._chunk: np.ndarray | None = None
        self._shards_done = 0
        self._index: list[tuple[int, int]] = []  # of the open shard's chunks: offset and length

    def append(self, rows: np.ndarray) -> None:
        while len(rows):
            if self._chunk is None:
                self._chunk = np.zeros(self._chunk_shape, self._dtype)
            free = self._chunk[self.rows % self._chunk_rows :]
            head = rows[: len(free)]
            rows = rows[len(free) :]
            free[: len(head)] = head
            self.rows += len(head)
            if len(head) == len(free):
                self.end_chunk()

    def end_chunk(self) -> None:
        """Write the chunk in memory. If it is not full, the next rows follow a gap of zeros."""
        if self._chunk is not None:
            self._index.append(self._add_to_shard(self._blosc.encode(self._chunk)))
            self._chunk = None
            self.rows += -self.rows % self._chunk_rows
            if len(self._index) == CHUNKS_PER_SHARD:
                self._end_shard()

    def close(self) -> None:
        shape = self.rows, *self._array.shape[1:]
        self.end_chunk()
        if self._index:
            self._end_shard()
        self._array.resize(shape)

    def _add_to_shard(self, data: bytes) -> tuple[int, int]:
        """Where the data lie in it, with their checksum after them."""
        path = _shard_path(self._folder, self._shards_done, len(self._chunk_shape))
        if not self._index:
            path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as shard:
            return shard.tell(), shard.write(CHECKSUM.encode(data))

    def _end_shard(self) -> None:
        index = np.full((CHUNKS_PER_SHARD, 2), ABSENT, "<u8")
        index[: len(self._index)] = self._index
        self._add_to_shard(index.tobytes())
        self._shards_done, self._index = self._shards_done + 1, []


def _checked(shard: Path, chunk: bytes) -> bytes:
    return CHECKSUM.decode(chunk)


class Reader:
    """Reads rows of an array that `Appender` wrote, with chunks and shards of any size.

    `verify` compares a file with the store's manifest.
    """

    def __init__(self, folder: Path, verify: Callable[[Path], None]) -> None:
        array = zarr.open_array(folder, mode="r")
        self._checked = whole_shard_check(array, verify) or _checked
        self.row_shape: tuple[int, ...] = array.shape[1:]
        self.dtype = array.dtype
        self.chunk_rows: int = array.chunks[0]
        self._chunks_per_shard = (array.shards or array.chunks)[0] // self.chunk_rows
        self._folder = folder
        self._shards: dict[int, tuple[Path, np.ndarray]] = {}
        self._last = -1, np.empty(0)  # neighbouring episodes often share a chunk

    def _shard(self, number: int) -> tuple[Path, np.ndarray]:
        """Its file, and each chunk's offset and length."""
        if number not in self._shards:
            path = _shard_path(self._folder, number, 1 + len(self.row_shape))
            with path.open("rb") as shard:
                shard.seek(-16 * self._chunks_per_shard - 4, os.SEEK_END)
                index = CHECKSUM.decode(shard.read())
            self._shards[number] = path, np.frombuffer(index, "<u8").reshape(-1, 2)
        return self._shards[number]

    def _chunk(self, number: int) -> np.ndarray:
        last, rows = self._last
        if number != last:
            try:
                path, index = self._shard(number // self._chunks_per_shard)
                offset, length = index[number % self._chunks_per_shard].tolist()
                with path.open("rb") as shard:
                    shard.seek(offset)
                    content = self._checked(path, shard.read(length))
                rows = np.frombuffer(Blosc().decode(content), self.dtype)
                rows = rows.reshape(self.chunk_rows, *self.row_shape)
            except (RuntimeError, ValueError, OverflowError, SystemError, OSError) as error:
                raise WorldloomError(f"{self._folder}: damaged: {error}") from None
            self._last = number, rows
        return rows

    def read(self, rows: np.ndarray) -> np.ndarray:
        """(n, ...) for row numbers (n,). Only the chunks that hold them are decompressed."""
        found = np.empty((len(rows), *self.row_shape), self.dtype)
        chunks, within = np.divmod(rows, self.chunk_rows)
        changes = (chunks[1:] != chunks[:-1]).nonzero()[0] + 1
        for start, stop in pairwise([0, *changes.tolist(), len(rows)] if len(rows) else []):
            self._chunk(int(chunks[start])).take(within[start:stop], 0, found[start:stop], "clip")
        return found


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


def evenly_spread(names: list[str], count: int) -> list[str]:
    """Up to `count` of the names, at one stride."""
    return names[:: max(1, -(-len(names) // count))]


def spread_steps(length: int, count: int) -> np.ndarray:
    """Up to `count` evenly spread steps of an episode with `length` frames."""
    return np.unique(np.linspace(0, length - 2, count).astype(int))
