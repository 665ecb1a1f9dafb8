"""A video to be scored, whether it is a file or a folder of frames."""

import hashlib
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import MAX_SIDE
from worldloom.sources.folders import VIDEO_SUFFIXES, find_files, find_videos, require_file
from worldloom.sources.video import probe, resized, video_frames

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp", ".tif", ".tiff")
FOLDER_FPS = 10  # a folder states no rate, and only playback needs one

Size = tuple[int, int]


def in_words(size: tuple[int, ...]) -> str:
    return f"{size[1]}x{size[0]}"


def read_image(path: Path, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    require_file(path)
    content = np.fromfile(path, np.uint8)
    image = cv2.imdecode(content, flags) if content.size else None
    if image is None:
        raise WorldloomError(f"{path}: not an image")
    if max(image.shape) > MAX_SIDE:
        raise WorldloomError(f"{path}: is past the limit of {MAX_SIDE} pixels a side")
    return image


@dataclass(frozen=True)
class Footage:
    """A video file or, with `images`, their folder. With a `size`, frames are resized to it."""

    path: Path
    images: tuple[Path, ...] = ()
    size: Size | None = None
    held: tuple[np.ndarray, ...] = ()

    def frames(self) -> Iterator[np.ndarray]:
        """RGB (H, W, 3) uint8."""
        return iter(self.held) if self.held else self._decoded()

    def in_memory(self) -> "Footage":
        return replace(self, held=tuple(self.frames()))

    def _decoded(self) -> Iterator[np.ndarray]:
        native = (
            (cv2.cvtColor(read_image(image), cv2.COLOR_BGR2RGB) for image in self.images)
            if self.images
            else video_frames(self.path)
        )
        shape = None
        for index, frame in enumerate(native):
            shape = shape or frame.shape
            if frame.shape != shape:
                where = self.images[index].name if self.images else f"frame {index}"
                raise WorldloomError(
                    f"{self.path}: {where} is {in_words(frame.shape)}, and the first frame "
                    f"{in_words(shape)}"
                )
            yield resized(frame, self.size) if self.size else frame

    def windows(self, length: int, count: int) -> Iterator[Iterator[np.ndarray]]:
        """The first `count` stretches of frames. What is not read of one is passed over."""
        frames = self.frames()
        for number in range(1, count + 1):
            window = islice(frames, length)
            yield window
            if number < count:
                deque(window, 0)

    def measure(self) -> tuple[Size, int]:
        """The native height and width, and the number of frames."""
        frames = replace(self, size=None).frames()
        height, width, _ = next(frames).shape
        return (height, width), len(self.images) or 1 + sum(1 for _ in frames)

    def fps(self) -> float:
        return FOLDER_FPS if self.images else probe(self.path).fps

    def checksum(self) -> str:
        digest = hashlib.sha256()
        for path in self.images or [self.path]:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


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
    """Each folder's own images, in natural order."""
    found: dict[Path, list[Path]] = {}
    for image in find_files(source, IMAGE_SUFFIXES):
        found.setdefault(image.parent, []).append(image)
    return {folder: tuple(images) for folder, images in found.items()}


def find_footage(source: Path) -> Footage | dict[str, Footage]:
    """One video, or a folder's videos and folders of frames, by their paths less the suffix."""
    if source.is_file():
        return Footage(source)
    if not source.is_dir():
        raise WorldloomError(f"{source}: no such file or folder")
    videos = find_videos(source) if find_files(source, VIDEO_SUFFIXES) else {}
    folders = image_folders(source)
    own = folders.pop(source, ())
    if not (videos or folders or own):
        raise WorldloomError(
            f"{source}: no videos ({' '.join(VIDEO_SUFFIXES)}) or frames "
            f"({' '.join(IMAGE_SUFFIXES)}) in this folder"
        )
    if not videos and (len(own) > 1 or not folders):
        return Footage(source, own)
    named = {path.relative_to(source).as_posix(): Footage(path, i) for path, i in folders.items()}
    return named | {name: Footage(path) for name, path in videos.items()}
