"""Checking an episode's actions and captions against its frames, for `ingest` and `inspect`."""

import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.sources.notes import note
from worldloom.sources.recordings import Recording, Rows, VideoSpan

ROUNDING = 0.5  # seconds by which a typed time may pass the end of its video


def _checked_actions(actions: Rows, frames: int) -> np.ndarray:
    rows = np.asarray(actions.read(), np.float32)
    rows = rows[:, None] if rows.ndim == 1 else rows
    if rows.ndim != 2 or not rows.size:
        raise WorldloomError(f"{actions.path}: its actions are {rows.shape}, not (frames, width)")
    if not np.isfinite(rows).all():
        row = np.isfinite(rows).all(1).argmin()
        raise WorldloomError(f"{actions.path}: the action at frame {row} is NaN or infinite")
    if not 0 <= len(rows) - frames <= actions.spare:
        raise WorldloomError(
            f"{actions.path}: has {len(rows)} actions, for {frames} frames of video"
        )
    return rows[:frames]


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
    actions = _checked_actions(recording.actions, frames) if recording.actions else None
    _note_times_outside(recording, frames / fps)
    return actions
