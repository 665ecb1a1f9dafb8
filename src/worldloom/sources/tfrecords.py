"""TFRecord files of `tf.train.Example`, read without TensorFlow.

A record is its length (8 bytes), that length's checksum (4), its bytes, and their checksum (4).
An example is a protocol buffer: a map from names to lists of bytes, floats or integers.
"""

from collections.abc import Iterator
from pathlib import Path

import google_crc32c
import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.folders import require_file

HEADER_BYTES = 12
FOOTER_BYTES = 4
BYTES, FLOATS, INTEGERS = 1, 2, 3  # the fields of a feature


def _checksum(content: bytes) -> bytes:
    crc = google_crc32c.value(content)
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32).to_bytes(4, "little")


def record_spans(path: Path) -> Iterator[tuple[int, int]]:
    """Where each record's bytes start, and their number."""
    require_file(path)
    size = path.stat().st_size
    with path.open("rb") as file:
        while header := file.read(HEADER_BYTES):
            start = file.tell()
            length = int.from_bytes(header[:8], "little")
            if _checksum(header[:8]) != header[8:] or start + length + FOOTER_BYTES > size:
                raise WorldloomError(
                    f"{path}: is truncated, damaged or not a TFRecord, from byte "
                    f"{start - len(header)} on"
                )
            yield start, length
            file.seek(start + length + FOOTER_BYTES)


def read_record(path: Path, start: int, length: int) -> bytes:
    with path.open("rb") as file:
        file.seek(start)
        content = file.read(length)
        if _checksum(content) != file.read(FOOTER_BYTES):
            raise WorldloomError(f"{path}: the record at byte {start} is damaged")
    return content


def _varint(message: memoryview, at: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = 0
    for count in range(10):
        value |= (message[at + count] & 0x7F) << 7 * count
        if message[at + count] < 0x80:
            return value, at + count + 1
    raise ValueError("a number has no end")


def _fields(message: memoryview) -> Iterator[tuple[int, memoryview]]:
    """Each field's number and bytes."""
    at = 0
    while at < len(message):
        tag, start = _varint(message, at)
        if tag & 7 == 2:
            length, start = _varint(message, start)
            at = start + length
        else:
            at = _varint(message, start)[1] if tag & 7 == 0 else start + {1: 8, 5: 4}[tag & 7]
        yield tag >> 3, message[start:at]


def _integers(packed: bytes) -> np.ndarray:
    """All varints at once, since a raw image has one for each value."""
    digits = np.frombuffer(packed, np.uint8)
    if not digits.size:
        return np.zeros(0, np.int64)
    starts = np.flatnonzero(np.r_[True, digits[:-1] < 0x80])
    places = np.arange(len(digits)) - np.repeat(starts, np.diff(starts, append=len(digits)))
    values = (digits & 0x7F).astype(np.uint64) << (7 * places).astype(np.uint64)
    return np.add.reduceat(values, starts).astype(np.int64)


class Example:
    """A record's features by name. Each is parsed only when it is asked for."""

    def __init__(self, path: Path, record: bytes) -> None:
        self._path = path
        try:
            entries = (
                dict(_fields(e)) for _, f in _fields(memoryview(record)) for _, e in _fields(f)
            )
            self._features = {bytes(e[1]).decode(): e.get(2, memoryview(b"")) for e in entries}
        except (IndexError, KeyError, ValueError):
            raise WorldloomError(f"{path}: a record is not a tf.train.Example") from None

    def __contains__(self, name: str) -> bool:
        return name in self._features

    def __getitem__(self, name: str) -> list[bytes] | np.ndarray:
        """Flat: the values of every step follow one another."""
        try:
            kind, values = next(_fields(self._features[name]), (BYTES, memoryview(b"")))
            parts = [bytes(part) for _, part in _fields(values)]
            if kind == FLOATS:
                return np.frombuffer(b"".join(parts), "<f4")
            return _integers(b"".join(parts)) if kind == INTEGERS else parts
        except (IndexError, KeyError, ValueError):
            raise WorldloomError(f"{self._path}: an episode has no readable {name}") from None
