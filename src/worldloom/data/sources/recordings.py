"""What a reader finds in a source, before any frame is decoded."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from worldloom.data.sources.notes import note, note_each
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section

ASSUMED_FPS = 10

NOT_CAPTIONS = {"valid", "invalid", "none", "null", "nan"}
MAX_DEPTH = 8  # of lists within lists


@dataclass(frozen=True)
class Segment:
    """A caption, for the seconds from `start` to `stop` of a recording. No `stop` is its end."""

    caption: str
    start: float = 0.0
    stop: float | None = None


@dataclass(frozen=True)
class Rows:
    """`read` gives (frames, width), with row t for frame t. They come from `path`.

    The format allows it `spare` rows past the last frame. `names` gives a name for each column,
    where the data set has any.
    """

    path: Path
    read: Callable[[], np.ndarray]
    spare: int = 0
    names: Callable[[], Sequence[str]] = tuple


@dataclass(frozen=True)
class StoredFrames:
    """Frames that are not a video file. `read` gives them in blocks (n, H, W, 3) uint8."""

    path: Path
    fps: float
    length: int
    read: Callable[[], Iterator[np.ndarray]]


@dataclass(frozen=True)
class VideoSpan:
    """The part of a video from `start` seconds up to `stop`. It must hold `frames`, if given."""

    path: Path
    start: float
    stop: float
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
    game: str | None = None  # the id of the environment that it was played in
    problem: str | None = None  # why it cannot be read

    @property
    def path(self) -> Path:
        return self.video if isinstance(self.video, Path) else self.video.path


class ReadOptions(Section):
    """By default, a data set's first camera, and its usual actions and captions."""

    camera: str | None = None
    action_key: str | None = None  # several are separated by commas
    caption_key: str | None = None
    source_fps: float | None = Field(
        default=None, gt=0, allow_inf_nan=False
    )  # where none is stated


def assumed_fps(source: Path, options: ReadOptions) -> float:
    if options.source_fps is None:
        note(
            f"{source}: states no frame rate, so {ASSUMED_FPS} a second is assumed. The option "
            "--source-fps sets it."
        )
    return options.source_fps or ASSUMED_FPS


def choose(source: Path, what: str, wanted: str | None, present: Sequence[str]) -> str:
    """The first name, or the `wanted` one. Its last part is enough, in any letter case."""
    if not present:
        raise WorldloomError(f"{source}: has no {what} whose files are there")
    if wanted is None or wanted in present:
        return wanted or present[0]
    ending = f".{wanted}".lower().replace("/", ".")
    dotted = {name: f".{name}".lower().replace("/", ".") for name in present}
    close = [name for name in present if dotted[name] == ending] or [
        name for name in present if dotted[name].endswith(ending)
    ]
    if len(close) != 1:
        raise WorldloomError(
            f"{source}: no one {what} is named {wanted}. It has {', '.join(present)}"
        )
    return close[0]


def wrist_last(cameras: Sequence[str]) -> list[str]:
    """For data sets that give their cameras no order: one that moves with the arm is no default."""
    return sorted(cameras, key=lambda name: bool(re.search("wrist|hand|gripper", name.lower())))


def choose_camera(source: Path, wanted: str | None, present: Sequence[str]) -> tuple[str, ...]:
    """The camera to read, then the others."""
    camera = choose(source, "camera", wanted, present)
    others = [name for name in present if name != camera]
    if wanted is None:
        note_each(source, f"read the camera {camera}, and passed over {{}} more", others)
    return camera, *others


def choose_actions(source: Path, wanted: str | None, present: Sequence[str]) -> list[str]:
    """The keys whose values, side by side, are an action. None fit a source without actions."""
    if wanted:
        keys = [wanted] if wanted in present else filter(None, map(str.strip, wanted.split(",")))
        return [choose(source, "action key", key, present) for key in keys]
    usual = [key for key in present if key.lower() in ("action", "actions")][:1]
    others = [key for key in present if re.search(r"(^|[._/])actions?($|[._/])", key.lower())]
    note_each(
        source,
        f"read {'only ' + usual[0] if usual else 'no actions'}, and passed over {{}} action key(s) "
        "that --action-key can name",
        [key for key in others if key not in usual and not key.startswith("annotation")],
    )
    return usual


def side_by_side(path: Path, parts: Mapping[str, Any]) -> np.ndarray:
    """(frames, width) float32 from each key's values (frames, ...), flattened."""
    columns = []
    for key, values in parts.items():
        try:
            rows = np.array(values, np.float32)
            columns.append(rows.reshape(len(rows), -1))
        except (TypeError, ValueError):
            raise WorldloomError(
                f"{path}: {key} is missing or not numbers, or has rows of different widths"
            ) from None
    if len({len(rows) for rows in columns}) > 1:
        raise WorldloomError(f"{path}: {' and '.join(parts)} differ in their number of rows")
    return np.concatenate(columns, 1)


def as_caption(value: object, depth: int = 0) -> str:
    """Text as it is, and a list's texts joined. Anything else is no caption."""
    if isinstance(value, list | tuple) and depth < MAX_DEPTH:
        texts = (as_caption(item, depth + 1) for item in value)
        return "; ".join(dict.fromkeys(filter(None, texts)))
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    is_caption = isinstance(text, str) and text.strip().lower() not in NOT_CAPTIONS
    return str(text).strip() if is_caption else ""


def runs_of(by_frame: Iterable[str], fps: float) -> tuple[Segment, ...]:
    """A segment for each run of frames with one caption."""
    segments = []
    start = 0
    for caption, run in groupby(by_frame):
        stop = start + len(list(run))
        if caption:
            segments.append(Segment(caption, start / fps, stop / fps))
        start = stop
    return tuple(segments)
