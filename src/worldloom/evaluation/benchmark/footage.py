"""A video to be scored, whether it is a file or a folder of frames."""

import hashlib
import math
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from worldloom.data.sources.folders import VIDEO_SUFFIXES, find_videos, video_files
from worldloom.data.sources.images import IMAGE_SUFFIXES, image_folders, in_words, sequence_frames
from worldloom.data.sources.recordings import ASSUMED_FPS
from worldloom.data.sources.video import resized, video_frames
from worldloom.data.sources.video_headers import probe
from worldloom.evaluation.benchmark.timing import nearest
from worldloom.evaluation.fdce.flow import scaled_within
from worldloom.pipeline.errors import WorldloomError

Size = tuple[int, int]

THUMBNAIL_SIDE = 96
THUMBNAILS = 256


class Box(NamedTuple):
    x0: int
    y0: int
    x1: int
    y1: int

    def __str__(self) -> str:
        return ",".join(map(str, self))

    @classmethod
    def around(cls, frame: np.ndarray) -> "Box":
        return cls(0, 0, frame.shape[1], frame.shape[0])

    @property
    def size(self) -> Size:
        return self.y1 - self.y0, self.x1 - self.x0

    @property
    def area(self) -> int:
        return math.prod(self.size)

    def moved(self, within: "Box") -> "Box":
        """From the pixels of a crop to those of the frame that it was cut from."""
        return Box(*(edge + corner for edge, corner in zip(self, within[:2] * 2, strict=True)))


def cropped(frame: np.ndarray, box: Box) -> np.ndarray:
    return frame[box.y0 : box.y1, box.x0 : box.x1]


@dataclass(frozen=True)
class Survey:
    """A video's number of frames, its `first` frame, and `thumbnails` of its early frames."""

    length: int
    first: np.ndarray
    thumbnails: np.ndarray


@dataclass(frozen=True)
class Footage:
    """A video file or, with `images`, their folder.

    Frames are cut to `crop` and then resized to `size`. `times` picks the nearest frames, by their
    numbers. For a time before the first frame, the frame of `lead` stands in.
    """

    path: Path
    images: tuple[Path, ...] = ()
    size: Size | None = None
    crop: Box | None = None
    times: tuple[float, ...] = ()
    lead: "Footage | None" = None
    held: tuple[np.ndarray, ...] = ()

    def frames(self) -> Iterator[np.ndarray]:
        """RGB (H, W, 3) uint8."""
        if self.held:
            return iter(self.held)
        picks = nearest(np.array(self.times))
        lead = islice(self.lead.frames(), (picks < 0).sum()) if self.lead else ()
        return chain(lead, self._decoded(Counter(picks.tolist())))

    def in_memory(self) -> "Footage":
        return replace(self, held=tuple(self.frames()))

    def _decoded(self, uses: Counter[int]) -> Iterator[np.ndarray]:
        native = sequence_frames(self.images) if self.images else video_frames(self.path)
        shape = None
        for index, frame in enumerate(islice(native, max(uses) + 1 if uses else None)):
            shape = shape or frame.shape
            if frame.shape != shape:
                raise WorldloomError(
                    f"{self.path}: frame {index} is {in_words(frame.shape)}, and the first frame "
                    f"{in_words(shape)}"
                )
            if count := uses[index] if uses else 1:
                part = np.ascontiguousarray(cropped(frame, self.crop)) if self.crop else frame
                yield from [resized(part, self.size) if self.size else part] * count

    def windows(self, starts: range) -> Iterator[Iterator[np.ndarray]]:
        """Stretches of frames, each up to the next start. What is not read is passed over."""
        frames = islice(self.frames(), starts.start, None)
        for start in starts:
            window = islice(frames, starts.step)
            yield window
            if start != starts[-1]:
                deque(window, 0)

    def survey(self, size: tuple[int, ...] | None = None) -> Survey:
        """Reads every frame. Thumbnails have this `size`, or by default the frames' shape."""
        frames = self.frames()
        first = next(frames)
        height, width = size or scaled_within(first, 1, THUMBNAIL_SIDE).shape[:2]
        early = chain([first], islice(frames, THUMBNAILS - 1))
        thumbnails = np.stack([resized(frame, (height, width)) for frame in early])
        length = len(self.images) or len(thumbnails) + sum(1 for _ in frames)
        return Survey(length, first, thumbnails)

    def fps(self) -> float:
        """Of the frames that are picked."""
        step = float(np.diff(self.times).mean()) if self.times else 1
        return (ASSUMED_FPS if self.images else probe(self.path).fps) / step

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
    videos = find_videos(source) if video_files(source) else {}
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
