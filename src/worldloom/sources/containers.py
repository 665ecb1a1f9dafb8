"""The length in bytes that a video container states for itself.

FFmpeg plays what is left of a cut file, and shortens the duration that it reports to fit.
"""

from pathlib import Path
from typing import BinaryIO

MATROSKA_SEGMENT = bytes.fromhex("18538067")
ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
HEAD_BYTES = 1 << 16
MAX_BOXES = 1_000_000


def _mp4(file: BinaryIO) -> int:
    """Cameras add data of their own after the last box, so only the boxes of media count."""
    stated = start = 0
    for _ in range(MAX_BOXES):
        file.seek(start)
        header = file.read(16)
        size = int.from_bytes(header[:4])
        size = int.from_bytes(header[8:]) if size == 1 else size
        if len(header) < 8 or not 8 <= size < 2**62:
            break
        start += size
        if header[4:8] in (b"mdat", b"moov", b"moof"):
            stated = start
    return stated


def _avi(file: BinaryIO) -> int:
    """Past a gigabyte, more RIFF chunks follow the first. A stream leaves its size all ones."""
    stated = 0
    while (header := file.read(8))[:4] == b"RIFF" and header[4:] != b"\xff" * 4:
        stated += 8 + int.from_bytes(header[4:], "little")
        file.seek(stated)
    return stated


def _matroska(file: BinaryIO) -> int:
    """The size's leading zeros give its own width. A live recording leaves it all ones."""
    head = file.read(HEAD_BYTES)
    start = head.find(MATROSKA_SEGMENT) + 4
    width = 9 - head[start].bit_length()
    ones = (1 << 7 * width) - 1
    size = int.from_bytes(head[start : start + width]) & ones
    return 0 if size == ones else start + width + size


def _asf(file: BinaryIO) -> int:
    """A broadcast has a flag that voids its size."""
    properties = file.read(HEAD_BYTES).partition(ASF_FILE_PROPERTIES)[2]
    is_broadcast = int.from_bytes(properties[72:73]) & 1
    return 0 if is_broadcast else int.from_bytes(properties[24:32], "little")


def stated_bytes(path: Path, container: str) -> int:
    """For FFmpeg's name of the container. 0 where the file does not say."""
    readers = {"mov": _mp4, "avi": _avi, "matroska": _matroska, "asf": _asf}
    reader = readers.get(container.partition(",")[0])
    with path.open("rb") as file:
        return reader(file) if reader else 0
