"""Turning video files into an episode store."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from worldloom.pipeline.errors import WorldloomError, printable
from worldloom.pipeline.progress import Bar, progress
from worldloom.sources.alignment import checked_against_frames, moves_between_frames
from worldloom.sources.frames import FrameReader, frame_rate
from worldloom.sources.rates import stride_for
from worldloom.sources.recordings import Recording, Segment
from worldloom.sources.video import Decoder, in_blocks
from worldloom.store.folders import staged
from worldloom.store.manifests import read_manifest
from worldloom.store.parts import write_in_parts
from worldloom.store.sequences import SequenceWriter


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
    frames: FrameReader, size: tuple[int, int] | None, min_frames: int,
) -> None:  # fmt: skip
    length = writer.add(record, frames=in_blocks(iter(frames), size))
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
    max_fps: float | None = None,
    decoder: Decoder = "pyav",
    splits: Mapping[str, str] | None = None,
    min_frames: int = 1,
    skip_bad: bool = False,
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
        writer.details["skipped"] = dict(unreadable)
        for name in names:
            stride = stride_for(rates[name], max_fps)
            record: dict[str, Any] = {"name": name, "fps": rates[name] / stride, "stride": stride}
            try:
                frames = FrameReader(videos[name], stride, decoder)
                record["native_size"] = frames.size
                record["split"] = (splits or {}).get(name)
                _add(writer, record, videos[name], frames, size, min_frames)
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
