"""Appending rows to a sharded Zarr array, with one chunk in memory.

Zarr's own `append` reads a whole shard and writes it again, which takes several times its size in
memory. A shard is its compressed chunks followed by their index, so here it grows as a file.
"""

import math
from pathlib import Path

import numpy as np
import zarr
from numcodecs import CRC32C, Blosc
from zarr.codecs import BloscCodec, BloscShuffle

CHUNK_BYTES = 1 << 20
CHUNKS_PER_SHARD = 64  # large shards keep the files few
ABSENT = 2**64 - 1  # the offset and length of a chunk that a shard lacks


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
            compressors=BloscCodec(
                cname="zstd",
                clevel=1,
                shuffle=BloscShuffle.shuffle if shuffle else BloscShuffle.noshuffle,
            ),
        )
        self._folder, self._chunk_rows = folder / name, chunk_rows
        self.rows = 0
        # Rows are copied here. Keeping a caller's small tensors would stop the heap from reusing
        # the large blocks freed around them, and memory would grow with the episodes.
        self._chunk: np.ndarray | None = None
        self._shards_done = 0
        self._index: list[tuple[int, int]] = []  # of the open shard's chunks: offset and length

    def append(self, rows: np.ndarray) -> None:
        while len(rows):
            if self._chunk is None:
                self._chunk = np.zeros(self._array.chunks, self._dtype)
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
        place = (self._shards_done,) + (0,) * (self._array.ndim - 1)
        path = self._folder / self._array.metadata.encode_chunk_key(place)
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as shard:
            return shard.tell(), shard.write(data)

    def _end_shard(self) -> None:
        index = np.full((CHUNKS_PER_SHARD, 2), ABSENT, "<u8")
        index[: len(self._index)] = self._index
        self._add_to_shard(bytes(CRC32C(location="end").encode(index)))
        self._shards_done, self._index = self._shards_done + 1, []
