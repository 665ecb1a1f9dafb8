"""Appending rows to a sharded Zarr array, with one chunk in memory, and reading any of them.

Zarr's own `append` reads a whole shard and writes it again, which takes several times its size in
memory. A shard is its compressed chunks followed by their index, so here it grows as a file.
Zarr also takes a millisecond or more for any read, and a training batch makes hundreds.
"""

import math
import os
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path

import numpy as np
import zarr
from numcodecs import CRC32C, Blosc
from zarr.codecs import BloscCodec, BloscShuffle, Crc32cCodec

from worldloom.pipeline.errors import WorldloomError

CHUNK_BYTES = 1 << 16  # small, since a training window is read by decompressing its chunks
CHUNKS_PER_SHARD = 1024  # large shards keep the files few
ABSENT = 2**64 - 1  # the offset and length of a chunk that a shard lacks
CHECKSUM = CRC32C(location="end")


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


class Reader:
    """Reads rows of an array that `Appender` wrote, with chunks and shards of any size.

    In format version 1 a chunk has no checksum, so `verify` is given each shard before it is read.
    """

    def __init__(self, folder: Path, verify: Callable[[Path], None]) -> None:
        array = zarr.open_array(folder, mode="r")
        self._has_checksums = any(isinstance(codec, Crc32cCodec) for codec in array.compressors)
        self._verify = verify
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
            if not self._has_checksums:
                self._verify(path)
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
                    content = shard.read(length)
                content = CHECKSUM.decode(content) if self._has_checksums else content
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
