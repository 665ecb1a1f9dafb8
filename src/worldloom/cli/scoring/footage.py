"""A video to be scored, whether it is a file or a folder of frames."""

import hashlib
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.folders import VIDEO_SUFFIXES, find_files, find_videos
from worldloom.sources.images import IMAGE_SUFFIXES, image_folders, in_words, sequence_frames
from worldloom.sources.recordings import ASSUMED_FPS
from worldloom.sources.video import resized, video_frames
from worldloom.sources.video_headers import probe

Size = tuple[int, int]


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
        native = sequence_frames(self.images) if self.images else video_frames(self.path)
        shape = None
        for index, frame in enumerate(native):
            shape = shape or frame.shape
            if frame.shape != shape:
                raise WorldloomError(
                    f"{self.path}: frame {index} is {in_words(frame.shape)}, and the first frame "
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
        return ASSUMED_FPS if self.images else probe(self.path).fps

    def checksum(self) -> str:
        digest = hashlib.sha256()
        for path in self.images or [self.path]:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()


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
