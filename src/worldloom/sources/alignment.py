"""Checking an episode's actions and captions against its frames, for `ingest` and `inspect`."""

from pathlib import Path

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.frames import timeline_of
from worldloom.sources.notes import note
from worldloom.sources.recordings import Recording, Rows, VideoSpan
from worldloom.sources.timelines import Timeline

ROUNDING = 0.5  # seconds by which a typed time may pass the end of its video


def _rows(actions: Rows) -> np.ndarray:
    rows = np.asarray(actions.read(), np.float32)
    return rows[:, None] if rows.ndim == 1 else rows


def _checked_actions(actions: Rows, frames: int, timeline: Timeline | None) -> np.ndarray:
    rows = _rows(actions)
    if rows.ndim != 2 or not rows.size:
        raise WorldloomError(f"{actions.path}: its actions are {rows.shape}, not (frames, width)")
    if not np.isfinite(rows).all():
        row = np.isfinite(rows).all(1).argmin()
        raise WorldloomError(f"{actions.path}: the action at frame {row} is NaN or infinite")
    rows = timeline.placed(rows) if timeline else rows
    if not 0 <= len(rows) - frames <= actions.spare:
        stored = ""
        if timeline and timeline.shown is not None:
            stored = f" at an even rate, which are {len(timeline.stamps)} as the file stores them"
        raise WorldloomError(
            f"{actions.path}: has {len(rows)} actions, for {frames} frames of video{stored}"
        )
    return rows[:frames]


def moves_between_frames(recording: Recording) -> np.ndarray | None:
    """Actions (frames, width) to be summed, where frames were repeated or left out. Else None.

    A relative move is made once. So it stands only at the last frame before the picture changes.
    """
    timeline = timeline_of(recording)
    if not (recording.actions and timeline and timeline.shown is not None):
        return None
    rows = _rows(recording.actions)
    if len(rows) != len(timeline.stamps):
        return None
    moves = np.zeros((len(timeline), rows.shape[1]), np.float32)
    np.add.at(moves, np.searchsorted(timeline.shown, np.arange(len(rows)), "right") - 1, rows)
    return moves


def _note_timing(path: Path, timeline: Timeline) -> None:
    if timeline.shown is not None:
        note(
            f"{path}: has a variable frame rate, so its {len(timeline.stamps)} frames are read as "
            f"{len(timeline)}, at {timeline.fps:.4g} a second"
        )
    if timeline.jumps:
        note(f"{path}: its clock leaps {timeline.jumps} time(s), and each leap counts as one frame")


def _note_times_outside(recording: Recording, seconds: float) -> None:
    for segment in recording.segments:
        where = f"{recording.path}: lasts {seconds:.2f} s, and the caption {segment.caption!r}"
        if segment.start >= seconds:
            note(f"{where} starts at {segment.start:g} s, so it is left out")
        elif (segment.stop or 0) > seconds + ROUNDING:
            note(f"{where} stops at {segment.stop:g} s, so it is cut to fit")
    span = recording.video
    if (
        isinstance(span, VideoSpan)
        and not span.frames
        and span.stop > span.start + seconds + ROUNDING
    ):
        note(
            f"{span.path}: ends at {span.start + seconds:.2f} s, inside the clip from "
            f"{span.start:g} to {span.stop:g} s, which is cut to fit"
        )


def checked_against_frames(recording: Recording, frames: int, fps: float) -> np.ndarray | None:
    """The actions (frames, width), if it has any. `frames` and `fps` are before any stride."""
    if timeline := timeline_of(recording):
        _note_timing(recording.path, timeline)
    actions = _checked_actions(recording.actions, frames, timeline) if recording.actions else None
    _note_times_outside(recording, frames / fps)
    return actions
