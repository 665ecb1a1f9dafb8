"""A sparse point tracker that needs no trained model.

Flow in a crop around the points guesses each step, and the point's recent patch corrects the guess.
Its patch in the first frame, the anchor, takes out drift and finds it again after an occlusion.
A hidden point moves with its neighbours.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from worldloom.evaluation.fdce.flow import scaled_within
from worldloom.evaluation.fdce.neighbours import consensus, rigid_offsets
from worldloom.evaluation.fdce.patches import (
    CENTRE,
    LUMA,
    Poses,
    Templates,
    as_complex,
    as_pairs,
    colour_error,
)

SIDES = (192, 240)  # the shorter side at which points are tracked, at least and at most
MARGIN = 56  # pixels of that size, around the points, in which flow is found
BLUR = 1.3
BLANK = 1  # the deviation of a blank picture, in grey levels
OFF_MASK = 0.02  # the weight of a patch's samples that are off the foreground
ADAPTATION = 0.4  # the share of a recent patch that each frame replaces
INERTIA = 0.7  # the share of its own velocity that a point keeps, whatever its neighbours do
NEWEST_STEP = 0.7  # its share of the velocity
RIGIDITY = 0.4
SCALES = (0.4, 2.5)
# In pixels: how far flow may miss its start on the way back, and differ from its point's step.
ROUND_TRIP, WITH_POINT = 2, 3
OWN_MISFIT = 1.3  # a point's own step must fit this much better than its neighbours', to count half
# Correlations with the anchor: under UNLIKE it is another surface, from WEAK it corrects the
# point, and from SURE it is a match.
UNLIKE, WEAK, SURE = 0.5, 0.6, 0.9
SAME_COLOUR, OTHER_COLOUR = 30, 70  # grey levels from the anchor, at its centre
# Of the evidence that a point is in view, in 0..1. A hidden point returns once past doubt.
HIDDEN, DOUBTFUL, CLEAR = 0.15, 0.35, 0.6
LEAST_LIKENESS = 0.05  # under it, flow alone does not keep a point trusted
MIN_VOTES = 3  # points that must agree before others are sought from them


@dataclass(frozen=True)
class Tracks:
    """`points` (T, N, 2), x and y in pixels, and whether each is `visible` and `trusted` (T, N).

    A point that has nearly been lost is not trusted until it looks as it did at first.
    """

    points: np.ndarray
    visible: np.ndarray
    trusted: np.ndarray

    def seen(self) -> np.ndarray:
        """The points, with NaN where they are not visible."""
        return np.where(self.visible[..., None], self.points, np.nan).astype(np.float32)


class _Picture:
    def __init__(self, frame: np.ndarray) -> None:
        image = scaled_within(frame, *SIDES)
        self.sharp = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        self.colour = cv2.GaussianBlur(image, (5, 5), BLUR)
        self.grey = cv2.cvtColor(self.colour, cv2.COLOR_RGB2GRAY).astype(np.float32)
        self.size = np.array(self.grey.shape[::-1])

    def holds(self, positions: np.ndarray) -> np.ndarray:
        pairs = as_pairs(positions) + 0.5
        return ((pairs > 0) & (pairs < self.size)).all(1)


class _Flow(NamedTuple):
    """At each patch's samples (N, SIDE²): the flow's `steps`, whether the flow back `returns` to
    them, in 0..1, and the `mismatch` of the two pictures along them, in grey levels."""

    steps: np.ndarray
    returns: np.ndarray
    mismatch: np.ndarray

    def main_steps(self, weights: np.ndarray) -> np.ndarray:
        """(N,): the step that most of each patch agrees on, where it matches the picture."""
        weights = matching = weights * self.returns / (1 + (self.mismatch / 10) ** 2)
        for _ in range(2):
            steps = np.vecdot(weights, self.steps) / weights.sum(1)
            weights = matching / (1 + np.abs(self.steps - steps[:, None]) ** 2)
        return steps

    def moving_with(self, steps: np.ndarray) -> np.ndarray:
        """(N, SIDE²) in 0..1: the samples that surely take their point's step."""
        apart = np.abs(self.steps - steps[:, None]) / WITH_POINT
        return self.returns / (1 + (self.mismatch / 25) ** 4) / (1 + apart**4)


class _Tracker:
    """N points' state, in the pixels of a `_Picture`."""

    def __init__(self, first: _Picture, seeds: np.ndarray, mask: np.ndarray) -> None:
        self.previous = first
        self.seeds = seeds
        self.poses = Poses(seeds, np.ones_like(seeds))
        on_mask = cv2.resize(mask.astype(np.float32), first.size.tolist())
        self.support = OFF_MASK + (1 - OFF_MASK) * self.poses.read(on_mask)
        self.anchor = self.recent = Templates(self.poses.read(first.colour), self.support)
        self.visible = self.trusted = np.ones(len(seeds), bool)
        self.velocity = np.zeros_like(seeds)
        self.frames = 0
        self.flow = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        self.flow.setFinestScale(1)

    def _crop(self) -> tuple[slice, slice]:
        pairs = as_pairs(self.poses.centres[self.visible] if self.visible.any() else self.seeds)
        margin = MARGIN + np.abs(self.velocity).max()
        size = self.previous.size
        low = np.clip(pairs.min(0) - margin, 0, size - 2 * MARGIN).astype(int)
        high = np.clip(pairs.max(0) + margin, low + 2 * MARGIN, size).astype(int)
        return np.s_[low[1] : high[1], low[0] : high[0]]

    def _flow(self, current: _Picture, crop: tuple[slice, slice]) -> _Flow:
        before, after = (np.ascontiguousarray(p.sharp[crop]) for p in (self.previous, current))
        there, back = (self.flow.calc(*way, None) for way in ((before, after), (after, before)))  # type: ignore[call-overload]
        inside = Poses(self.poses.centres - complex(crop[1].start, crop[0].start), self.poses.turns)
        steps = as_complex(inside.read(there))
        miss = np.abs(steps + as_complex(inside.read(back, steps)))
        mismatch = self.poses.read(current.grey, steps) - self.poses.read(self.previous.grey)
        return _Flow(steps, 1 / (1 + (miss / ROUND_TRIP) ** 2), mismatch)

    def _guesses(self, current: _Picture, own: np.ndarray) -> tuple[Poses, Poses]:
        """The poses that the neighbours' steps suggest, and where the recent patches fit best.

        They are aligned from their `own` steps and from the neighbours'. Close answers are blended.
        """
        centres, turns = self.poses
        first = self.recent.aligned(current.colour, Poses(centres + own, turns))
        first_fit = self.recent.likeness(first.read(current.colour))
        weights = first_fit**3 * self.visible
        kept = np.where(self.visible, INERTIA, 1).astype(np.float32) * self.velocity
        step = kept + consensus(centres, first.centres - centres - kept, weights)
        known = weights.sum() / (weights.sum() + 0.02)  # with no match at all, the points coast
        shared = Poses(centres + (known * step + (1 - known) * self.velocity), turns)
        second = self.recent.aligned(current.colour, shared)
        second_fit = self.recent.likeness(second.read(current.colour))
        share = 1 / (1 + ((1.05 - second_fit) / (1.05 - first_fit) / OWN_MISFIT) ** 3)
        apart = np.abs(first.centres - second.centres) > 4
        return shared, first.towards(second, np.where(apart, share.round(), share))

    def _without_drift(self, current: _Picture, poses: Poses) -> tuple[Poses, np.ndarray]:
        """Moved to the anchor as far as that matches, and else to the neighbours; and the match."""
        anchored = self.anchor.aligned(current.colour, poses)
        match = self.anchor.correlation(anchored.read(current.grey))
        share = np.clip((match - WEAK) / (SURE - WEAK), 0, 1)
        centres, turns = poses.towards(anchored, share)
        if self.visible.sum() > MIN_VOTES:
            centres += RIGIDITY * (1 - share) * rigid_offsets(self.seeds, centres, self.visible)
        return Poses(centres, turns * np.clip(np.abs(turns), *SCALES) / np.abs(turns)), match

    def _redetect(self, current: _Picture, sure: np.ndarray, match: np.ndarray) -> np.ndarray:
        """Seek the anchors beside the `sure` points, or else anywhere. Returns those now found."""
        count = len(self.seeds)
        if sure.sum() >= MIN_VOTES:
            nearest = np.where(sure, np.abs(self.seeds[:, None] - self.seeds), np.inf).argmin(1)
            centres, turns = (part[nearest] for part in self.poses)
            guesses = Poses(centres + turns * (self.seeds - self.seeds[nearest]), turns)
            votes = 1
        else:
            scout = self.frames // 2 % count
            shift = self.anchor.best_place(current.grey, scout) - self.seeds[scout]
            guesses = Poses(self.seeds + shift, np.ones_like(self.seeds))
            votes = min(count, max(MIN_VOTES, count // 4))
        poses = self.anchor.aligned(current.colour, guesses)
        patches = poses.read(current.colour)
        new_match = self.anchor.correlation(patches @ LUMA)
        found = self._are_sure(patches, new_match) & current.holds(poses.centres)
        found &= (found.sum() >= votes) & ~sure & (~self.visible | (new_match > match + 0.1))
        self.poses = self.poses.towards(poses, found)
        return found

    def _are_sure(self, patches: np.ndarray, match: np.ndarray) -> np.ndarray:
        return (match > SURE) & (colour_error(patches, self.anchor.colours, CENTRE) < SAME_COLOUR)

    def step(self, current: _Picture) -> None:
        self.frames += 1
        crop = self._crop()
        start, flow = self.poses, self._flow(current, crop)
        own = np.where(self.visible, flow.main_steps(self.recent.weights), self.velocity)
        shared, poses = self._guesses(current, own)
        poses, match = self._without_drift(current, poses)
        patches, steps = poses.read(current.colour), poses.centres - start.centres
        # A point is in view if it looks as it did, or if it changes but flow still goes with it.
        moving = flow.moving_with(steps)
        carried = self.visible * np.vecdot(moving, self.recent.weights)
        likeness = self.recent.likeness(patches)
        evidence = likeness + (1 - likeness) * carried
        has_detail = cv2.meanStdDev(current.grey[crop])[1].item() > BLANK
        evidence *= current.holds(poses.centres) & has_detail
        self.visible = evidence > np.where(self.visible, HIDDEN, DOUBTFUL)
        confidence = self.visible * np.clip((evidence - 0.05) / (CLEAR - 0.05), 0, 1)
        self.poses = shared.towards(poses, confidence)
        self.velocity += (self.poses.centres - start.centres - self.velocity) * NEWEST_STEP
        own_surface = np.maximum(self.recent.unchanged(patches), moving * carried[:, None])
        adaptation = ADAPTATION * confidence[:, None] * own_surface
        sure = self.visible & self._are_sure(patches, match)
        if has_detail and not sure.all() and self.frames % 2 == 0:
            found = self._redetect(current, sure, match)
            patches = self.poses.read(current.colour)
            adaptation[found] = 1
            self.visible |= found
            sure |= found
        # An occluder that takes a point along soon fills its recent patch, but never its anchor.
        stays = (evidence > DOUBTFUL) & (likeness > LEAST_LIKENESS)
        stays &= (match > UNLIKE) | (self.anchor.tint(patches) < OTHER_COLOUR)
        regained = (likeness > UNLIKE) & (match > UNLIKE)
        self.trusted = sure | self.visible & np.where(self.trusted, stays, regained)
        colours = self.recent.colours + adaptation[..., None] * (patches - self.recent.colours)
        self.recent = Templates(colours, self.support)
        self.previous = current


def track(
    frames: Iterable[np.ndarray], points: np.ndarray, mask: np.ndarray | None = None
) -> Tracks:
    """Follow points (N, 2) of the first of RGB frames (H, W, 3), which are read one at a time.

    A `mask` (H, W) of what they lie on keeps the background out of their patches.
    """
    remaining = iter(frames)
    first = next(remaining)
    if not len(points):
        none = np.empty((1 + sum(1 for _ in remaining), 0), bool)
        return Tracks(np.empty((*none.shape, 2)), none, none)
    picture = _Picture(first)
    scale = picture.size / first.shape[1::-1]
    seeds = as_complex((points + 0.5) * scale - 0.5)
    tracker = _Tracker(picture, seeds, np.ones((1, 1)) if mask is None else mask)
    states = [(points, tracker.visible, tracker.visible)]
    for frame in remaining:
        tracker.step(_Picture(frame))
        moved = as_pairs(tracker.poses.centres - seeds) / scale
        states.append((points + moved, tracker.visible, tracker.trusted))
    return Tracks(*(np.stack(part) for part in zip(*states, strict=True)))
