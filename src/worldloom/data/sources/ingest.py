"""Turning recordings into an episode store, with their actions and captions checked."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.data.sources.frames import FrameReader, frame_rate, timeline_of
from worldloom.data.sources.notes import note
from worldloom.data.sources.recordings import Recording, Rows, Segment, VideoSpan
from worldloom.data.sources.splits import with_shape_of
from worldloom.data.sources.timelines import Timeline, stride_for
from worldloom.data.sources.video import Decoder, Fit, in_blocks
from worldloom.data.store.folders import staged
from worldloom.data.store.manifests import read_manifest
from worldloom.data.store.parts import write_in_parts
from worldloom.data.store.sequences import SequenceWriter
from worldloom.pipeline.errors import WorldloomError, printable
from worldloom.pipeline.progress import Bar, progress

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


def _kept_actions(rows: np.ndarray, stride: int) -> dict[str, np.ndarray]:
    """The action at each kept frame and, at a stride, also those between, which commands need."""
    return {"actions": rows[::stride]} | ({"all_actions": rows} if stride > 1 else {})


def _captions(segments: Sequence[Segment], frames: int, fps: float) -> dict[str, Any]:
    """All captions as one, and each with its frames [start, stop)."""

    def frame_at(seconds: float | None) -> int:
        return frames if seconds is None else min(frames, max(0, round(seconds * fps)))

    shown = (segment for segment in segments if segment.start * fps < frames)
    ordered = sorted(shown, key=lambda segment: segment.start)
    return {
        "caption": "; ".join(dict.fromkeys(segment.caption for segment in ordered)) or None,
        "segments": [
            {"caption": s.caption, "start": frame_at(s.start), "stop": frame_at(s.stop)}
            for s in ordered
        ],
    }


def _add(
    writer: SequenceWriter, record: dict[str, Any], recording: Recording,
    frames: FrameReader, size: tuple[int, int] | None, fit: Fit, min_frames: int,
) -> None:  # fmt: skip
    length = writer.add(record, frames=in_blocks(iter(frames), size, fit))
    try:
        if length < min_frames:
            raise WorldloomError(
                f"{recording.path}: too short: {length} frames at {record['fps']:.3g} a second, "
                f"and the models' windows need {min_frames}"
            )
        actions = checked_against_frames(recording, frames.count, record["fps"] * record["stride"])
    except WorldloomError:
        writer.drop_last()
        raise
    kept = {} if actions is None else _kept_actions(actions, record["stride"])
    if (moves := moves_between_frames(recording)) is not None:
        kept["all_moves"] = moves
    about = _captions(recording.segments, length, record["fps"])
    if recording.cameras:
        about["cameras"] = list(recording.cameras)  # the one read, then the others
    if recording.actions and (names := recording.actions.names()):
        about["action_names"] = list(names)
    writer.extend_last(about, **kept)


def ingest(
    videos: Mapping[str, Recording],
    out: Path,
    *,
    size: tuple[int, int] | None = None,
    fit: Fit = "squeeze",
    max_fps: float | None = None,
    decoder: Decoder = "pyav",
    splits: Mapping[str, str] | None = None,
    min_frames: int = 1,
    skip_bad: bool = False,
    keep_shape: bool = False,
) -> dict[str, str]:
    """Decode `videos` into a store at `out`, and return the cause for each one skipped.

    `max_fps` keeps every k-th frame, for the whole k that comes nearest to that rate.
    """
    unreadable: dict[str, str] = {}

    def cause(error: WorldloomError) -> str:
        if not skip_bad:
            raise error
        return printable(str(error))

    # Headers first: most bad files show here, before the long work.
    rates = {}
    for name, recording in progress(videos.items(), "reading timestamps", "video", delay=2):
        try:
            rates[name] = frame_rate(recording)
        except WorldloomError as error:
            unreadable[name] = cause(error)

    def write(writer: SequenceWriter, names: Sequence[str], bar: Bar) -> None:
        writer.details.update(skipped=dict(unreadable), fit=fit)
        if keep_shape:
            writer.details["keep_shape"] = True
        for name in names:
            stride = stride_for(rates[name], max_fps)
            record: dict[str, Any] = {"name": name, "fps": rates[name] / stride, "stride": stride}
            try:
                frames = FrameReader(videos[name], stride, decoder)
                record["native_size"] = frames.size
                record["split"] = (splits or {}).get(name)
                own = with_shape_of(size, [frames.size]) if size and keep_shape else size
                _add(writer, record, videos[name], frames, own, fit, min_frames)
            except WorldloomError as error:
                writer.details["skipped"][name] = cause(error)
            bar.update()

    with staged(out) as folder:
        write_in_parts(folder, "episodes", list(rates), write, "decoding")
        skipped: dict[str, str] = read_manifest(folder, "episodes")["skipped"]
        if len(skipped) == len(videos):
            raise WorldloomError(
                f"no video could be used. The first: {next(iter(skipped.values()))}"
            )
        for split in set((splits or {}).values()) - {"unanswered"}:
            if all(name in skipped for name in videos if splits and splits[name] == split):
                raise WorldloomError(
                    f"every {split} video was skipped: {'; '.join(skipped.values())}"
                )
    for reason in skipped.values():
        print(f"skipped {reason}")
    return skipped
