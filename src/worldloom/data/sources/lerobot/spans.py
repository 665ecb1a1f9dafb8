"""Cutting v3's episodes out of the videos that they share.

The metadata's spans must tile a file. Where they overlap or do not end with it, there is no telling
where the fault starts, so every episode in that file is in doubt.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count, pairwise, takewhile
from pathlib import Path

import numpy as np

from worldloom.data.sources.lerobot.tables import Episodes, Row, out_of_order
from worldloom.data.sources.recordings import VideoSpan
from worldloom.data.sources.timelines import Timeline
from worldloom.data.sources.video_headers import probe
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress


@dataclass(frozen=True, eq=False)
class _Stated:
    """An episode's frames [start, stop) in a file. No `stop` runs to the next episode."""

    start: int
    episode: int
    stop: int | None


def file_of(about: Row, camera: str) -> tuple[int, int] | None:
    chunk, file = (about.get(f"videos/{camera}/{key}_index") for key in ("chunk", "file"))
    return None if chunk is None or file is None else (chunk, file)


def _stated(path: Path, about: Row, camera: str, timeline: Timeline) -> _Stated:
    times, fps = timeline.stamps, timeline.fps

    def frame_at(seconds: object) -> int:
        if not isinstance(seconds, int | float) or not 0 <= seconds < np.inf:
            raise WorldloomError(
                f"{path}: the metadata gives {seconds} as a time of episode "
                f"{about['episode_index']}, so no episode in this file can be placed"
            )
        if seconds > times[-1]:
            steps = round((seconds - times[-1]) * fps)
            is_held = timeline.shown is not None and round(seconds * fps) <= len(timeline)
            return len(times) - 1 + (min(steps, 1) if is_held else steps)
        return int(np.searchsorted(times, seconds - 0.5 / fps))

    start = frame_at(about.get(f"videos/{camera}/from_timestamp", 0))
    if (end := about.get(f"videos/{camera}/to_timestamp")) is not None:
        return _Stated(start, about["episode_index"], frame_at(end))
    return _Stated(start, about["episode_index"], about.get("length") and start + about["length"])


def _may_follow(last: int, frames: int, episodes: Episodes) -> bool:
    """Whether episodes that the metadata lacks account for `frames` after episode `last`."""
    unlisted = takewhile(
        lambda number: number in episodes.places and number not in episodes.listed, count(last + 1)
    )
    lengths = np.cumsum([len(episodes.places[number].rows) for number in unlisted])
    # A recording that was cut short leaves the last tables unreadable.
    was_cut = bool(episodes.broken) and last >= max(episodes.listed | episodes.places)
    return frames in lengths or was_cut


def _tiling(
    path: Path, stated: list[_Stated], frames: int, episodes: Episodes
) -> dict[_Stated, int]:
    """The number of frames in each span."""

    def in_doubt(cause: str) -> WorldloomError:
        return WorldloomError(f"{path}: {cause}, so every episode in this file is in doubt")

    limits = [span.start for span in stated[1:]] + [frames]
    stops = [limit if s.stop is None else s.stop for s, limit in zip(stated, limits, strict=True)]
    gaps = np.subtract(limits, stops)
    # Some sets give the last frame's time as the end.
    is_inclusive = (gaps == 1).any() and not (gaps == 0).any()
    stops = [stop + int(is_inclusive) for stop in stops]
    for (span, stop), (following, _) in pairwise(zip(stated, stops, strict=True)):
        if stop > following.start or span.start == following.start:
            raise in_doubt(f"episodes {span.episode} and {following.episode} overlap")
    spare = frames - stops[-1]
    if spare < 0 or (spare > 0 and not _may_follow(stated[-1].episode, spare, episodes)):
        raise in_doubt(f"has {frames} frames, and the metadata's episodes end at {stops[-1]}")
    return {span: stop - span.start for span, stop in zip(stated, stops, strict=True)}


def _spans_in(
    path: Path, entries: list[Row], camera: str, episodes: Episodes
) -> dict[int, VideoSpan | str]:
    timeline = probe(path)
    times, fps = timeline.stamps, timeline.fps
    stated = [_stated(path, about, camera, timeline) for about in entries]
    lengths = _tiling(path, sorted(stated, key=lambda span: span.start), len(times), episodes)
    found: dict[int, VideoSpan | str] = {}
    for about, span in zip(entries, stated, strict=True):
        if span.episode in episodes.places and about is episodes.listed[span.episode]:
            table, rows = episodes.places[span.episode]
            if lengths[span] == len(rows):
                start, last = times[[span.start, span.start + len(rows) - 1]].tolist()
                found[span.episode] = VideoSpan(path, start, last + 1 / fps, len(rows))
            else:
                found[span.episode] = (
                    f"{path}: episode {span.episode} has {lengths[span]} frames here, and "
                    f"{len(rows)} rows in {table}"
                )
    return found


def find_spans(
    files: Mapping[tuple[int, ...], Path], camera: str, episodes: Episodes
) -> dict[int, VideoSpan | str]:
    """Each episode's span, or what is wrong with it. One whose file is absent has neither."""
    by_file = defaultdict(list)
    for about in episodes.listing:
        if (key := file_of(about, camera)) and key in files:
            by_file[key].append(about)
    found: dict[int, VideoSpan | str] = {}
    for key, entries in progress(by_file.items(), "placing episodes", "video", delay=2):
        try:
            found |= _spans_in(files[key], entries, camera, episodes)
        except WorldloomError as error:
            found |= {about["episode_index"]: str(error) for about in entries}
    spans = {n: span for n, span in found.items() if isinstance(span, VideoSpan)}
    positions = {n: (file_of(episodes.listed[n], camera), span.start) for n, span in spans.items()}
    for number in out_of_order(positions):
        found[number] = (
            f"{spans[number].path}: the metadata puts episode {number} out of order, so its frames "
            "may be another's"
        )
    return found
