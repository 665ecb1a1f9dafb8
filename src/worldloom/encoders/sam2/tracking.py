"""Following each object through a video, and merging the tracks that are one object.

An object's colour histogram and its velocity say where to prompt the segmenter in the next frame.
"""

from typing import NamedTuple

import cv2
import numpy as np

from worldloom.encoders.sam2.config import DiscoveryConfig, TrackingConfig
from worldloom.encoders.sam2.discovery import (
    NEIGHBOURS,
    SAME_MASK,
    WHOLE_MARGIN,
    Box,
    Region,
    Track,
    VideoSegmenter,
    colour_bins,
    deepest_point,
    discover,
    edge_contrast,
    histogram,
    loosened,
    similarity,
)
from worldloom.evaluation.fdce.flow import pixel_grid
from worldloom.evaluation.fdce.masks import overlap
from worldloom.evaluation.fdce.sam2_config import Prompt

ATTACHED = 0.9  # the share of their frames in which two parts of one object touch
CHECKED_VIEWS = 3
SAME_COLOURS = 0.85  # the similarity at which two tracks may be one object

MIN_MATCH = 0.2  # the share of an object's pixels that must look like it, for a prompt to be made
MAX_CLAIMED = 0.5  # a mask with more than this share in other objects is one of them
MIN_OVERLAP = 0.1  # IoU with the mask that was expected
RIVAL_MARGIN = 0.3  # in likeness, by which another object keeps a pixel where it is expected
LIKELY = 0.5  # the likeness above which a pixel is taken to be the object's
BACKGROUND_COLOURS = 0.4  # the similarity to the background above which a patch may be scenery
STILL = 0.25  # a shift, as a share of the side of a square of the same area
RECENT_VIEWS = 8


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


class Guess(NamedTuple):
    match: float  # from 0 to 1
    mask: np.ndarray  # (H, W): the last view, moved
    box: Box
    area: float  # the usual one, in pixels
    likeness: np.ndarray  # (H, W)


def _moved_box(region: Region, shift: np.ndarray) -> Box:
    """A side that the frame's border cuts stays there, since more of the object may come in."""
    limits = np.array([0, 0, *region.mask.shape[::-1]])
    moved = np.clip(np.tile(shift, 2) + region.box, 0, np.tile(limits[2:], 2))
    x0, y0, x1, y1 = np.where(limits == region.box, limits, moved).tolist()
    return x0, y0, x1, y1


def _visible_part(answer: Region, taken: np.ndarray, likeness: np.ndarray) -> Region:
    """Of a mask that is mostly another object, only solid patches of the right colours count."""
    if answer.share_in(taken) <= MAX_CLAIMED:
        return answer.without(taken)
    alike = answer.mask & ~taken & (likeness > LIKELY)
    solid = cv2.morphologyEx(alike.view(np.uint8), cv2.MORPH_OPEN, NEIGHBOURS)
    return Region(solid.view(bool), answer.quality)


class _Tracker:
    def __init__(
        self, frames: np.ndarray, segmenter: VideoSegmenter, config: TrackingConfig
    ) -> None:
        self.frames = frames
        self.segmenter = segmenter
        self.config = config
        self.bins = [colour_bins(frame) for frame in frames]
        self.scenes = [histogram(bins) for bins in self.bins]
        self.claimed = np.zeros(frames.shape[:3], bool)

    def _add(self, track: Track, time: int, region: Region) -> None:
        track.regions[time] = region
        track.colours += histogram(self.bins[time][region.mask])
        self.claimed[time] |= region.mask

    def start(self, time: int, region: Region) -> Track:
        track = Track()
        self._add(track, time, region)
        return track

    def _likeness(self, track: Track, time: int) -> np.ndarray:
        """(H, W): the chance that a free pixel's colour comes from the object, not the scene."""
        own = track.colours / track.colours.sum()
        scene = self.scenes[time] / self.bins[time].size
        return (own / (own + scene + 1e-9))[self.bins[time]] * ~self.claimed[time]

    def _guess(self, track: Track, time: int, direction: int) -> Guess | None:
        views = track.views_before(time, direction)[:RECENT_VIEWS]
        if not views or time in track.regions:
            return None
        gap = abs(time - views[0])
        if gap > self.config.max_gap + 1:
            return None
        last = track.regions[views[0]]
        expected = last.centre
        if len(views) > 1:
            velocity = (last.centre - track.regions[views[1]].centre) / (views[0] - views[1])
            expected = last.centre + velocity * (time - views[0])
        height, width = last.mask.shape
        if gap > 1 and not (0 <= expected[0] < width and 0 <= expected[1] < height):
            return None  # it has left, and whatever comes in next is another object

        x0, y0, x1, y1 = last.box
        anchor = last.centre.round().astype(int)
        likeness = self._likeness(track, time)
        matches = cv2.filter2D(
            likeness,
            -1,
            last.mask[y0:y1, x0:x1] / np.float32(last.area),
            anchor=(anchor[0] - x0, anchor[1] - y0),
            borderType=cv2.BORDER_CONSTANT,
        )
        x, y = np.moveaxis(pixel_grid(height, width), 2, 0)
        reach = self.config.max_jump**2 * height * width * min(gap, 2)
        matches *= np.maximum(1 - ((x - expected[0]) ** 2 + (y - expected[1]) ** 2) / reach, 0)
        _, match, _, place = cv2.minMaxLoc(matches)
        if match < MIN_MATCH:
            return None
        shift = np.subtract(place, anchor)
        moved = cv2.warpAffine(last.mask.view(np.uint8), np.c_[np.eye(2), shift], (width, height))
        area = float(np.median([track.regions[view].area for view in views]))
        return Guess(match, moved.view(bool), _moved_box(last, shift), area, likeness)

    def _score(self, track: Track, time: int, guess: Guess, region: Region) -> float:
        """How well a region continues a track; 0 if it cannot."""
        fit = overlap(region.mask, guess.mask)
        if region.quality < self.config.min_quality or fit < MIN_OVERLAP:
            return 0
        alike = similarity(histogram(self.bins[time][region.mask]), track.colours)
        if alike < self.config.min_similarity:
            return 0
        # Shrinking costs more than growing, so that a track does not decay to a part of its object.
        size = min(region.area / guess.area, (guess.area / region.area) ** 0.5)
        # Contrast keeps the mask from spreading over the object's shadow.
        contrast = 1 + edge_contrast(self.frames[time], region.mask)
        return region.quality * alike**2 * size**0.3 * (fit * contrast) ** 0.1

    def _extend(self, track: Track, time: int, guess: Guess, rivals: list[Guess]) -> None:
        """Add the segmenter's mask that best fits the guess, if any does."""
        # SAM's mask tends to swallow an object that shows only a little from behind.
        taken = self.claimed[time].copy()
        for rival in rivals:
            taken |= rival.mask & (rival.likeness > guess.likeness + RIVAL_MARGIN)
        core = guess.mask & (guess.likeness >= min(LIKELY, guess.likeness[guess.mask].max()))
        prompts = [
            Prompt(box=guess.box, points=(deepest_point(core),)),
            Prompt(box=loosened(guess.box, core.shape)),
        ]
        regions = [
            _visible_part(answer, taken, guess.likeness)
            for answers in self.segmenter.regions(time, prompts)
            for answer in answers
        ]
        scores = [self._score(track, time, guess, region) for region in regions]
        if any(scores):
            self._add(track, time, regions[np.argmax(scores)])

    def step(self, tracks: list[Track], time: int, direction: int) -> None:
        """The surest object takes its pixels first, so that a hidden one cannot take its cover."""
        guesses = {
            track: guess for track in tracks if (guess := self._guess(track, time, direction))
        }
        for track in sorted(guesses, key=lambda track: -guesses[track].match):
            guess = guesses.pop(track)
            if (guess.mask & self.claimed[time]).any():
                guess = self._guess(track, time, direction)
            if guess:
                self._extend(track, time, guess, list(guesses.values()))

    def is_scenery(self, track: Track) -> bool:
        """A still patch of the background's colours, which the frame's border helps to outline."""
        time, first = next(iter(track.regions.items()))
        shifts = [np.linalg.norm(view.centre - first.centre) for view in track.regions.values()]
        background = histogram(self.bins[time][~self.claimed[time] | first.mask])
        return bool(
            first.border_share
            and np.median(shifts) < STILL * np.sqrt(first.area)
            and similarity(track.colours, background) > BACKGROUND_COLOURS
        )


def _salience(track: Track, frames: np.ndarray) -> float:
    """Large, sharply outlined, trusted and long in view."""
    return sum(
        np.sqrt(region.area * edge_contrast(frames[time], region.mask)) * region.quality
        for time, region in track.regions.items()
    )


def track_objects(
    frames: np.ndarray,
    segmenter: VideoSegmenter,
    count: int,
    discovery: DiscoveryConfig,
    tracking: TrackingConfig,
) -> list[dict[int, Region]]:
    """The `count` most salient objects of RGB frames (T, H, W, 3), in order of appearance.

    Each is its region at every time when it is visible. Regions do not overlap.
    """
    tracker = _Tracker(frames, segmenter, tracking)
    tracks: list[Track] = []
    for time, frame in enumerate(frames):
        tracker.step(tracks, time, 1)
        if time % discovery.keyframe_every and time < len(frames) - 1:
            continue
        room = tracking.max_objects - sum(time in track.regions for track in tracks)
        if room <= 0:
            continue
        found = discover(segmenter, time, frame, tracker.claimed[time], discovery)
        tracks += [tracker.start(time, region) for region in found[:room]]
    for time in reversed(range(len(frames))):
        tracker.step(tracks, time, -1)
    objects = [track for track in tracks if not tracker.is_scenery(track)]
    objects = rejoined(with_parts_merged(objects, segmenter))
    # What shows in one frame only is a sliver at the border, or a mistake.
    objects = [track for track in objects if len(track.regions) >= min(2, len(frames))]
    salient = sorted(objects, key=lambda track: -_salience(track, frames))[:count]
    return sorted((track.regions for track in salient), key=min)
