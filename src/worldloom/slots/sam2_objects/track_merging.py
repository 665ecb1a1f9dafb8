"""Merging the tracks that are one object: its parts, and its views before and after it hides."""

import cv2
import numpy as np

from worldloom.motion.masks import overlap
from worldloom.motion.sam2_config import Prompt
from worldloom.slots.sam2_objects.discovery import SAME_MASK, WHOLE_MARGIN
from worldloom.slots.sam2_objects.regions import (
    NEIGHBOURS,
    Region,
    Track,
    VideoSegmenter,
    similarity,
)

ATTACHED = 0.9  # the share of their frames in which two parts of one object touch
CHECKED_VIEWS = 3
SAME_COLOURS = 0.85  # the similarity at which two tracks may be one object


def _touch(first: Region, second: Region) -> bool:
    grown = cv2.dilate(first.mask.view(np.uint8), NEIGHBOURS, iterations=2)
    return bool(grown[second.mask].any())


def _seen_as_one(segmenter: VideoSegmenter, time: int, first: Region, second: Region) -> bool:
    union = Region(first.mask | second.mask, min(first.quality, second.quality))
    (answers,) = segmenter.regions(time, [Prompt(box=union.box)])
    return any(
        answer.quality > union.quality - WHOLE_MARGIN
        and overlap(answer.mask, union.mask) > SAME_MASK
        and min(first.share_in(answer.mask), second.share_in(answer.mask)) > 0.5
        for answer in answers
    )


def _are_parts(segmenter: VideoSegmenter, first: Track, second: Track) -> bool:
    times = sorted(first.regions.keys() & second.regions.keys())
    views = [(time, first.regions[time], second.regions[time]) for time in times]
    if not views or np.mean([_touch(one, other) for _, one, other in views]) < ATTACHED:
        return False
    checked = np.linspace(0, len(views) - 1, CHECKED_VIEWS).astype(int)
    return sum(_seen_as_one(segmenter, *views[index]) for index in checked) > CHECKED_VIEWS / 2


def with_parts_merged(tracks: list[Track], segmenter: VideoSegmenter) -> list[Track]:
    """Tracks that never come apart, and that the segmenter takes for one thing, become one."""
    wholes: list[Track] = []
    for track in tracks:
        if whole := next((other for other in wholes if _are_parts(segmenter, other, track)), None):
            whole.absorb(track)
        else:
            wholes.append(track)
    return wholes


def rejoined(tracks: list[Track]) -> list[Track]:
    """An object that vanishes inside the frame is hidden, and is the one that later reappears."""
    joined: list[Track] = []
    for track in sorted(tracks, key=lambda track: min(track.regions)):
        start = min(track.regions)
        hidden = {
            other: similarity(other.colours, track.colours)
            for other in joined
            if (end := max(other.regions)) < start
            and not other.regions[end].border_share
            and not track.regions[start].border_share
        }
        if max(hidden.values(), default=0) >= SAME_COLOURS:
            max(hidden, key=lambda other: hidden[other]).absorb(track)
        else:
            joined.append(track)
    return joined
