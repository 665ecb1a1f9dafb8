"""What a reader finds in a source, before any frame is decoded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class Segment:
    """A caption, for the seconds from `start` to `stop` of a recording. No `stop` is its end."""

    caption: str
    start: float = 0.0
    stop: float | None = None


@dataclass(frozen=True)
class Rows:
    """`read` gives (frames, width), with row t for frame t. They come from `path`."""

    path: Path
    read: Callable[[], np.ndarray]


@dataclass(frozen=True)
class StoredFrames:
    """Frames that are not a video file. `read` gives them in blocks (n, H, W, 3) uint8."""

    path: Path
    fps: float
    read: Callable[[], Iterator[np.ndarray]]


@dataclass(frozen=True)
class Recording:
    """`states` are a simulator's. `split` is the data set's own, if it has one."""

    video: Path | StoredFrames
    segments: tuple[Segment, ...] = ()
    actions: Rows | None = None
    states: Rows | None = None
    split: str | None = None

    @property
    def path(self) -> Path:
        return self.video if isinstance(self.video, Path) else self.video.path
