"""What a reader finds in a source, before any frame is decoded."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section


@dataclass(frozen=True)
class Segment:
    """A caption, for the seconds from `start` to `stop` of a recording. No `stop` is its end."""

    caption: str
    start: float = 0.0
    stop: float | None = None


@dataclass(frozen=True)
class Rows:
    """`read` gives (frames, width), with row t for frame t. They come from `path`.

    The format allows it `spare` rows past the last frame.
    """

    path: Path
    read: Callable[[], np.ndarray]
    spare: int = 0


@dataclass(frozen=True)
class StoredFrames:
    """Frames that are not a video file. `read` gives them in blocks (n, H, W, 3) uint8."""

    path: Path
    fps: float
    length: int
    read: Callable[[], Iterator[np.ndarray]]


@dataclass(frozen=True)
class VideoSpan:
    """The part of a video from `start` seconds: up to `stop` seconds, or a number of `frames`."""

    path: Path
    start: float
    stop: float | None = None
    frames: int | None = None


@dataclass(frozen=True)
class Recording:
    video: Path | VideoSpan | StoredFrames
    segments: tuple[Segment, ...] = ()
    actions: Rows | None = None
    states: Rows | None = None  # a simulator's
    split: str | None = None  # the data set's own
    group: str | None = None  # shared by clips of one take, which must stay in one split
    fps: float | None = None  # the data set's word, which wins over the file's
    cameras: tuple[str, ...] = ()  # the one read, then the others
    problem: str | None = None  # why it cannot be read

    @property
    def path(self) -> Path:
        return self.video if isinstance(self.video, Path) else self.video.path


class ReadOptions(Section):
    """By default, a data set's first camera and its usual actions."""

    camera: str | None = None
    action_key: str | None = None


def choose(source: Path, what: str, wanted: str | None, present: Sequence[str]) -> str:
    """The first name, or the `wanted` one. Its last part is enough, in any letter case."""
    if not present:
        raise WorldloomError(f"{source}: has no {what} whose files are there")
    if wanted is None or wanted in present:
        return wanted or present[0]
    close = [name for name in present if f".{name}".lower().endswith(f".{wanted}".lower())]
    if len(close) != 1:
        raise WorldloomError(
            f"{source}: no one {what} is named {wanted}. It has {', '.join(present)}"
        )
    return close[0]


def note_absent(source: Path, what: str, names: Sequence[str]) -> None:
    if names:
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        print(f"{source}: missing {len(names)} {what} that it lists: {', '.join(names[:5])}{more}")
