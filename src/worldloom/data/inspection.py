"""`worldloom inspect`: what a source holds, before anything trains on it."""

import tempfile
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from worldloom.data.sources.actions.columns import ActionColumns, Base
from worldloom.data.sources.cameras import IN_WORDS, camera_of, some_of
from worldloom.data.sources.frames import FrameReader, frame_count, frame_rate
from worldloom.data.sources.ingest import checked_against_frames
from worldloom.data.sources.layouts import read_source
from worldloom.data.sources.notes import collected_notes, note
from worldloom.data.sources.recordings import ReadOptions, Recording
from worldloom.data.sources.video import resized
from worldloom.data.store.folders import require_apart
from worldloom.data.verbs import VerbConfig, label_captions
from worldloom.pipeline.errors import WorldloomError, printable
from worldloom.pipeline.progress import progress

ROWS = 8
COLUMNS = 6
TILE = (120, 160)
STRIP = TILE[0] + 18  # pixels high, with an episode's name
SHEET_BYTES = 8 << 20  # more than any sheet takes
BLACK, NOISE = 20, 12  # grey levels: the most in a black video, and that compression adds
SHEET_FRAMES = 1800  # of a long video, the sheet covers only these first ones
LISTED = 30
FIRST_ONLY = 1 << 30  # a stride at which frames are decoded and counted, and not converted


def _commonest(values: Iterable[object]) -> str:
    counts = Counter(values).most_common()
    listed = ", ".join(f"{value} ({count})" for value, count in counts[:12])
    return listed + (f" and {len(counts) - 12} more" if len(counts) > 12 else "")


def _column_lines(
    episodes: list[np.ndarray], names: Sequence[str], wanted: Base | None
) -> Iterator[str]:
    """Each column's range and kind, as the `cdlam` recipe would read them."""
    bases: tuple[Base, ...] = (wanted,) if wanted else ("absolute", "relative")
    readings = {base: ActionColumns(episodes, names, base) for base in bases}
    base = next((base for base, found in readings.items() if not found.doubts), bases[0])
    found = readings[base]
    yield (
        f"actions: {len(found.kinds)} values, in {len(episodes)} episode(s), with the kinds that "
        f"`cdlam.actions.kind: {base}` gives them"
    )
    lows = np.min([rows.min(0) for rows in episodes], 0)
    highs = np.max([rows.max(0) for rows in episodes], 0)
    for index, (low, high, kind) in enumerate(zip(lows, highs, found.kinds, strict=True)):
        values = f"{low:.4g} to {high:.4g}" if low < high else f"always {low:.4g}"
        name = names[index] if len(names) == len(lows) else ""
        yield f"  {index:>3}: {values:<24}{kind:<20}{printable(name)}".rstrip()
    if (first := readings[bases[0]]).doubts:
        note(f"With `kind: {bases[0]}`, `cdlam` would refuse the actions: {first.advice()}")


def _action_lines(
    actions: list[tuple[np.ndarray, tuple[str, ...]]], base: Base | None
) -> Iterator[str]:
    """`actions` has each episode's rows, and the names of their columns."""
    if not actions:
        yield "actions: none"
    for width in sorted({rows.shape[1] for rows, _ in actions}):
        episodes, names = zip(*(own for own in actions if own[0].shape[1] == width), strict=True)
        yield from _column_lines(list(episodes), names[0] if len(set(names)) == 1 else (), base)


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
    strip = np.zeros((STRIP, COLUMNS * TILE[1], 3), np.uint8)
    scale = min(np.divide(TILE, size))
    height, width = (max(1, int(side * scale)) for side in size)
    for column, frame in enumerate(islice(found, COLUMNS)):
        strip[18 : 18 + height, column * TILE[1] :][:, :width] = resized(frame, (height, width))
    cv2.putText(
        strip, name, (2, 13), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (255, 255, 255), 1, cv2.LINE_AA
    )
    return size, strip


def _is_sheet(path: Path) -> bool:
    image = cv2.imdecode(np.fromfile(path, np.uint8, SHEET_BYTES), cv2.IMREAD_COLOR)
    return image is not None and image.shape[1] == COLUMNS * TILE[1] and not len(image) % STRIP


def sheet_path(source: Path, wanted: Path | None) -> Path:
    """Sources are never written to, so from inside one the default is a temporary folder.

    No file but an earlier contact sheet is replaced.
    """
    path = wanted.expanduser() if wanted else Path("contact-sheet.png")
    try:
        require_apart(path, source)
        if path.is_file() and path.stat().st_size and not _is_sheet(path):
            raise WorldloomError(
                f"{path}: is there already, and is no contact sheet. Name another."
            )
    except WorldloomError:
        if wanted:
            raise
        return Path(tempfile.mkdtemp(prefix="worldloom-"), path)
    return path


def _why_blank(recording: Recording) -> str | None:
    """Whether a video shows nothing. An ordinary one is read only until it first changes."""
    frames = (cv2.blur(np.ascontiguousarray(frame), (3, 3)) for frame in FrameReader(recording))
    first = next(frames)
    brightest = first.max()
    is_frozen = None  # unknown, for a single frame
    for frame in frames:
        brightest = max(brightest, frame.max())
        is_frozen = is_frozen is not False and cv2.norm(first, frame, cv2.NORM_INF) <= NOISE
        if brightest > BLACK and not is_frozen:
            return None
    if brightest <= BLACK:
        return "is all black"
    return "is frozen: every frame is like its first" if is_frozen else None


def _mount_line(recordings: Mapping[str, Recording], rates: Mapping[str, float]) -> str:
    camera = camera_of(
        (FrameReader(recordings[name]), rates[name]) for name in some_of(list(rates))
    )
    return f"the camera seems: {IN_WORDS[camera.mount]}"


def _decoded_count(recording: Recording) -> int:
    frames = FrameReader(recording, FIRST_ONLY)
    deque(frames, 0)
    return frames.count


def _listed(title: str, lines: list[str]) -> Iterator[str]:
    yield f"{title}: {len(lines) or 'none'}"
    yield from (f"  {line}" for line in lines[:LISTED])
    if len(lines) > LISTED:
        yield f"  and {len(lines) - LISTED} more"


def inspect(
    source: Path, options: ReadOptions, sheet: Path, quick: bool = False, base: Base | None = None
) -> list[str]:
    """The summary's lines. Episodes are read as `ingest` reads them, unless it is to be `quick`."""
    with collected_notes() as notes:
        lines, problems = _summary(read_source(source, options), sheet, quick, base)
    unchecked = ["Frames were not decoded, so no damaged, black or frozen video is found."] * quick
    return [
        *lines,
        *_listed("notes", notes + unchecked),
        *_listed("problems", problems),
        f"contact sheet: {sheet}",
    ]


def _summary(
    recordings: Mapping[str, Recording], sheet: Path, quick: bool, base: Base | None
) -> tuple[list[str], list[str]]:
    """The lines that describe the episodes, and their problems."""
    lengths = {}
    rates = {}
    actions = []
    problems = []
    for name, recording in progress(recordings.items(), "reading", "episode"):
        try:
            rates[name] = frame_rate(recording)
            frames = frame_count(recording) if quick else _decoded_count(recording)
            rows = checked_against_frames(recording, frames, rates[name])
            if recording.actions and rows is not None:
                actions.append((rows, tuple(recording.actions.names())))
            lengths[name] = frames
            if not quick and (cause := _why_blank(recording)):
                problems.append(f"{recording.path}: episode {name} {cause}. A run would take it.")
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
        *([] if quick else [_mount_line(recordings, {name: rates[name] for name in lengths})]),
        *_action_lines(actions, base),
        *_verb_lines(recordings),
    ], problems
