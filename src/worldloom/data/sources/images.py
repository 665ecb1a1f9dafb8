"""Image files, and folders of them that are the frames of a video."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from worldloom.data.sources.folders import find_files, require_file, video_files
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import MAX_SIDE

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")


def in_words(size: tuple[int, ...]) -> str:
    return f"{size[1]}x{size[0]}"


def _decode(content: object, where: object, flags: int) -> np.ndarray:
    image = None
    if isinstance(content, bytes) and content:
        with suppress(cv2.error):  # more pixels than OpenCV allows
            image = cv2.imdecode(np.frombuffer(content, np.uint8), flags)
    if image is None:
        raise WorldloomError(f"{where}: not an image, or a truncated one")
    if max(image.shape) > MAX_SIDE:
        raise WorldloomError(f"{where}: is past the limit of {MAX_SIDE} pixels a side")
    return image


def decode_rgb(content: object, where: object) -> np.ndarray:
    """(H, W, 3) uint8 from the bytes of an image file."""
    return cv2.cvtColor(_decode(content, where, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def read_image(path: Path, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    """As OpenCV gives it: colour is BGR."""
    require_file(path)
    return _decode(path.read_bytes(), path, flags)


def sequence_frames(images: Sequence[Path]) -> Iterator[np.ndarray]:
    """RGB (H, W, 3) uint8, all of one size."""
    shape = None
    for path in images:
        frame = cv2.cvtColor(read_image(path), cv2.COLOR_BGR2RGB)
        shape = shape or frame.shape
        if frame.shape != shape:
            raise WorldloomError(
                f"{path.parent}: {path.name} is {in_words(frame.shape)}, and the first frame "
                f"{in_words(shape)}"
            )
        yield frame


def require_one_sequence(images: tuple[Path, ...]) -> None:
    """Refuse a folder's images unless they differ only in a number that rises evenly."""
    odd = (path for path in images if _pattern(path) != _pattern(images[len(images) // 2]))
    if other := next(odd, None):
        raise WorldloomError(
            f"{other.parent}: {other.name} is not named as {images[len(images) // 2].name} is. A "
            "folder of frames must hold one numbered sequence of images."
        )
    numbers = [re.findall(r"\d+", path.stem) for path in images]
    counters = [column for column in zip(*numbers, strict=True) if len(set(column)) > 1]
    if len(counters) == 1 and len(images) > 2:
        steps = np.diff([int(number) for number in counters[0]])
        # Times, in place of counts, rise a little unevenly.
        if (gaps := np.flatnonzero(steps >= 2 * max(1, np.median(steps)))).size:
            before, after = images[gaps[0] : gaps[0] + 2]
            raise WorldloomError(
                f"{before.parent}: frames are missing between {before.name} and {after.name}"
            )


def _pattern(path: Path) -> str:
    return re.sub(r"\d+", "0", path.name.casefold())


def image_folders(source: Path) -> dict[Path, tuple[Path, ...]]:
    """Each folder's own still images, in natural order."""
    found: dict[Path, list[Path]] = {}
    moving = set(video_files(source))
    for image in find_files(source, IMAGE_SUFFIXES):
        if image not in moving:
            found.setdefault(image.parent, []).append(image)
    return {folder: tuple(images) for folder, images in found.items()}
