"""`worldloom inspect`: what a source holds, before anything trains on it."""

import tempfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.sources.alignment import checked_against_frames
from worldloom.sources.frames import FrameReader, frame_count, frame_rate
from worldloom.sources.layouts import read_source
from worldloom.sources.notes import collected_notes
from worldloom.sources.recordings import ReadOptions, Recording
from worldloom.sources.video import resized
from worldloom.verbs.labelling import VerbConfig, label_captions

ROWS = 8
COLUMNS = 6
TILE = (120, 160)
SHEET_FRAMES = 1800  # of a long video, the sheet covers only these first ones
LISTED = 30
FIRST_ONLY = 1 << 30  # a stride at which frames are decoded and counted, and not converted


def _commonest(values: Iterable[object]) -> str:
    counts = Counter(values).most_common()
    listed = ", ".join(f"{value} ({count})" for value, count in counts[:12])
    return listed + (f" and {len(counts) - 12} more" if len(counts) > 12 else "")


def _action_lines(ranges: list[np.ndarray]) -> Iterator[str]:
    if not ranges:
        yield "actions: none"
    for width in sorted({found.shape[1] for found in ranges}):
        alike = np.stack([found for found in ranges if found.shape[1] == width])
        yield f"actions: {width} values, in {len(alike)} episode(s)"
        for index, (low, high) in enumerate(
            zip(alike[:, 0].min(0), alike[:, 1].max(0), strict=True)
        ):
            yield (
                f"  {index:>3}: {low:.4g} to {high:.4g}"
                if low < high
                else f"  {index:>3}: always {low:.4g}"
            )


def _verb_lines(recordings: Mapping[str, Recording]) -> Iterator[str]:
    captions = [segment.caption for found in recordings.values() for segment in found.segments]
    captioned = sum(bool(found.segments) for found in recordings.values())
    yield f"captions: {len(captions)}, in {captioned} episode(s)"
    if captions:
        labels = label_captions(captions, VerbConfig())
        primitives = [
            labels[caption].primitive for caption in captions if labels[caption].primitive
        ]
        share = len(primitives) / len(captions)
        yield f"verb coverage: {share:.0%} of captions. {_commonest(primitives)}"
        if others := [
            labels[caption].verb or "no verb"
            for caption in captions
            if not labels[caption].primitive
        ]:
            yield f"unlabelled: {_commonest(others)}"


def _strip(recording: Recording, name: str, frames: int) -> tuple[tuple[int, int], np.ndarray]:
    found = FrameReader(recording, max(1, min(frames, SHEET_FRAMES) // COLUMNS))
    size = found.size
    strip = np.zeros((TILE[0] + 18, COLUMNS * TILE[1], 3), np.uint8)
    scale = min(np.divide(TILE, size))
    height, width = (max(1, int(side * scale)) for side in size)
    for column, frame in enumerate(islice(found, COLUMNS)):
        strip[18 : 18 + height, column * TILE[1] :][:, :width] = resized(frame, (height, width))
    cv2.putText(
        strip, name, (2, 13), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1, cv2.LINE_AA
    )
    return size, strip


def sheet_path(source: Path, wanted: Path | None) -> Path:
    """Sources are never written to, so from inside one the default is a temporary folder."""
    path = wanted.expanduser() if wanted else Path("contact-sheet.png")
    if not path.resolve().is_relative_to(source.resolve()):
        return path
    if wanted:
        raise WorldloomError(f"{wanted}: is inside the source {source}, which is never written to")
    return Path(tempfile.mkdtemp(prefix="worldloom-"), path)


def _decoded_count(recording: Recording) -> int:
    frames = FrameReader(recording, FIRST_ONLY)
    deque(frames, 0)
    return frames.count


def _listed(title: str, lines: list[str]) -> Iterator[str]:
    yield f"{title}: {len(lines) or 'none'}"
    yield from (f"  {line}" for line in lines[:LISTED])
    if len(lines) > LISTED:
        yield f"  and {len(lines) - LISTED} more"


def inspect(source: Path, options: ReadOptions, sheet: Path, quick: bool = False) -> list[str]:
    """The summary's lines. Episodes are read as `ingest` reads them, unless it is to be `quick`."""
    with collected_notes() as notes:
        lines, problems = _summary(read_source(source, options), sheet, quick)
    unchecked = ["Frames were not decoded, so damage inside a video is not found."] * quick
    return [
        *lines,
        *_listed("notes", notes + unchecked),
        *_listed("problems", problems),
        f"contact sheet: {sheet}",
    ]


def _summary(
    recordings: Mapping[str, Recording], sheet: Path, quick: bool
) -> tuple[list[str], list[str]]:
    """The lines that describe the episodes, and their problems."""
    lengths = {}
    rates = {}
    ranges = []
    problems = []
    for name, recording in progress(recordings.items(), "reading", "episode"):
        try:
            rates[name] = frame_rate(recording)
            frames = frame_count(recording) if quick else _decoded_count(recording)
            if (actions := checked_against_frames(recording, frames, rates[name])) is not None:
                ranges.append(np.stack([actions.min(0), actions.max(0)]))
            lengths[name] = frames
        except WorldloomError as error:
            problems.append(str(error))
    strips = []
    for name in list(lengths)[:: max(1, len(lengths) // ROWS)][:ROWS]:
        try:
            strips.append(_strip(recordings[name], name, lengths[name]))
        except WorldloomError as error:
            problems.append(str(error))
    if not strips:
        raise WorldloomError(f"no episode can be read. The first: {problems[0]}")
    sheet.write_bytes(
        cv2.imencode(".png", np.concatenate([strip for _, strip in strips])[..., ::-1])[1].tobytes()
    )

    cameras = next((found.cameras for found in recordings.values() if found.cameras), ())
    minutes = sum(frames / rates[name] for name, frames in lengths.items()) / 60
    return [
        f"episodes: {len(lengths)}",
        f"frames: {sum(lengths.values())}, {min(lengths.values())} to {max(lengths.values())} an "
        f"episode; {minutes:.1f} minutes",
        f"frames a second: {_commonest(f'{rates[name]:.4g}' for name in lengths)}",
        f"height x width, on the sheet: {_commonest('{}x{}'.format(*size) for size, _ in strips)}",
        "cameras: "
        f"{', '.join([f'{cameras[0]} (read)', *cameras[1:]]) if cameras else 'one, unnamed'}",
        *_action_lines(ranges),
        *_verb_lines(recordings),
    ], problems
