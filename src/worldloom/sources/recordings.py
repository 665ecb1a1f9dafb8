"""What a reader finds in a source, before any frame is decoded."""

from collections.abc import Callable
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
class Actions:
    """`read` gives (frames, width): row t is the command at frame t. It comes from `path`."""

    path: Path
    read: Callable[[], np.ndarray]


@dataclass(frozen=True)
class Recording:
    video: Path
    segments: tuple[Segment, ...] = ()
    actions: Actions | None = None
