"""Telling animated WebP and PNG from still images, and reading WebP, which FFmpeg cannot."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import MAX_SIDE

ANIMATION_SUFFIXES = (".webp", ".png")
UNSET_DELAY = 100  # milliseconds, as browsers take a delay of 0
_ERRORS = (OSError, EOFError, ValueError, SyntaxError, Image.DecompressionBombError)


def is_animated_webp(path: Path) -> bool:
    """By the flag in its header, so that a truncated one is still known."""
    with path.open("rb") as file:
        head = file.read(21)
    return head[8:16] == b"WEBPVP8X" and bool(head[-1] & 2)


def is_animated(path: Path) -> bool:
    try:
        if is_animated_webp(path):
            return True
        with Image.open(path, formats=["PNG"]) as image:
            return bool(getattr(image, "is_animated", False))
    except _ERRORS:
        return False


def webp_frames(path: Path) -> Iterator[tuple[np.ndarray, float]]:
    """Each stored frame (H, W, 3) uint8, and the seconds for which it is shown."""
    try:
        with Image.open(path, formats=["WEBP"]) as image:
            if max(image.size) > MAX_SIDE:
                raise WorldloomError(f"{path}: is past the limit of {MAX_SIDE} pixels a side")
            for frame in ImageSequence.Iterator(image):
                pixels = np.array(frame.convert("RGB"))
                yield pixels, (frame.info["duration"] or UNSET_DELAY) / 1000
    except _ERRORS as error:
        raise WorldloomError(
            f"{path}: cannot be decoded; it is truncated or damaged ({error})"
        ) from None
