"""A sparse point tracker that needs no trained model.

Flow in a crop around the points guesses each step, and the point's recent patch corrects the guess.
Its patch in the first frame, the anchor, takes out drift and finds it again after an occlusion.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from worldloom.evaluation.fdce.flow import scaled_within
from worldloom.evaluation.fdce.patches import (
    CENTRE,
    LUMA,
    Poses,
    Templates,
    as_complex,
    as_pairs,
    colour_error,
)

NEAR = 20
NEAR_AT_FIRST = 30
# Points whose displacements differ by much more than this are on different parts.
SAME_PART = 15

SIDES = (192, 240)  # the shorter side at which points are tracked, at least and at most
MARGIN = 56  # pixels of that size, around the points, in which flow is found
BLUR = 1.3
OFF_MASK = 0.05  # the weight of a patch's samples that are off the foreground
ADAPTATION = 0.3  # the share of a recent patch that each frame replaces
RIGIDITY = 0.3
SAME_STEP = 0.5  # pixels
SCALES = (0.6, 1.7)
# Correlations. All points are lost if the median one is under CUT, and the picture under WEAK.
# A hidden point needs BACK to return, a visible one stays at ALIKE whatever its colour, and SURE is
# a match.
CUT, WEAK, BACK, ALIKE, SURE = 0.35, 0.6, 0.7, 0.8, 0.9
# In grey levels: the deviation of a blank picture, and the error at a patch's centre.
BLANK, SAME_COLOUR, OTHER_COLOUR = 1, 30, 70
# A track is not trusted once its errors above the usual have added up to this.
USUAL_ERROR, MAX_DRIFT = 25, 60
MIN_VOTES = 3  # points that must agree before others are sought from them


def _squared_distances(positions: np.ndarray) -> np.ndarray:
    return np.abs(positions[:, None] - positions) ** 2


def consensus(positions: np.ndarray, steps: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """For each of N points, the weighted median step of the visible points around it."""
    nearness = (
        visible * (1 - 0.9 * np.eye(len(steps))) / (_squared_distances(positions) + NEAR**2) ** 2
    )
    weights = nearness
    for _ in range(3):
        median = weights @ steps / weights.sum(1)
        weights = nearness / np.sqrt(0.5 + np.abs(steps - median[:, None]) ** 2)
    return median.astype(np.complex64)


def rigid_offsets(seeds: np.ndarray, positions: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """How far each point is from where its neighbours' shift, rotation and scale would put it.

    The offset fades where it is large: that point is on a part of its own.
    """
    moved = positions - seeds
    weights = visible * (1 - 0.99 * np.eye(len(seeds)))
    weights /= (1 + _squared_distances(seeds) / NEAR_AT_FIRST**2) ** 2
    weights /= 1 + _squared_distances(moved) / SAME_PART**2
    weights /= weights.sum(1, keepdims=True)
    arms = seeds - (weights @ seeds)[:, None]
    shift = weights @ moved
    leverage = (weights * np.abs(arms) ** 2).sum(1) + NEAR
    turn = (weights * (moved - shift[:, None]) * arms.conj()).sum(1) / leverage
    offsets = shift + turn * arms.diagonal() - moved
    return (offsets / (1 + np.abs(offsets / NEAR) ** 2)).astype(np.complex64)


@dataclass(frozen=True)
class Tracks:
    """`points` (T, N, 2), x and y in pixels, and whether each is `visible` and `trusted` (T, N).

    A visible point is trusted until it has changed too fast to be surely the same.
    """

    points: np.ndarray
    visible: np.ndarray
    trusted: np.ndarray

    def seen(self, reference: bool = False) -> np.ndarray:
        """The points, with NaN where they are not visible or, for a `reference`, not trusted."""
        kept = self.trusted if reference else self.visible
        return np.where(kept[..., None], self.points, np.nan).astype(np.float32)


class _Picture:
    def __init__(self, frame: np.ndarray) -> None:
        image = scaled_within(frame, *SIDES)
        self.sharp = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        self.colour = cv2.GaussianBlur(image, (5, 5), BLUR)
        self.grey = cv2.cvtColor(self.colour, cv2.COLOR_RGB2GRAY).astype(np.float32)
        self.size = np.array(self.grey.shape[::-1])

    def resembles(self, other: "_Picture") -> bool:
        return cv2.matchTemplate(self.grey, other.grey, cv2.TM_CCOEFF_NORMED).item() > WEAK

    def holds(self, positions: np.ndarray) -> np.ndarray:
        pairs = as_pairs(positions) + 0.5
        return ((pairs > 0) & (pairs < self.size)).all(1)


class _Tracker:
    """N points' state, in the pixels of a `_Picture`."""

    def __init__(self, first: _Picture, seeds: np.ndarray, mask: np.ndarray) -> None:
        self.previous = first
        self.seeds = seeds
        self.poses = Poses(seeds, np.ones_like(seeds))
        on_mask = cv2.resize(mask.astype(np.float32), first.size.tolist())
        self.support = OFF_MASK + (1 - OFF_MASK) * self.poses.read(on_mask)
        self.anchor = self.recent = Templates(self.poses.read(first.colour), self.support)
        self.visible = np.ones(len(seeds), bool)
        self.velocity = np.zeros_like(seeds)
        self.drift = np.zeros(len(seeds))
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

    def _flow_steps(self, current: _Picture, crop: tuple[slice, slice]) -> np.ndarray:
        """(N,): the flow that most of each patch agrees on, where it matches the picture."""
        before, after = (np.ascontiguousarray(p.sharp[crop]) for p in (self.previous, current))
        field = self.flow.calc(before, after, None)  # type: ignore[call-overload]
        corner = complex(crop[1].start, crop[0].start)
        flows = as_complex(Poses(self.poses.centres - corner, self.poses.turns).read(field))
        mismatch = self.poses.read(current.grey, flows) - self.poses.read(self.previous.grey)
        weights = matching = self.recent.weights / (1 + (mismatch / 10) ** 2)
        for _ in range(2):
            steps = np.vecdot(weights, flows) / weights.sum(1)
            weights = matching / (1 + np.abs(flows - steps[:, None]) ** 2)
        return steps

    def _better_of(self, current: _Picture, own: np.ndarray, shared: np.ndarray) -> Poses:
        """Align the recent patches from two guesses of their steps. Close answers are blended."""
        centres, turns = self.poses
        first = self.recent.aligned(current.grey, Poses(centres + own, turns))
        if np.abs(own - shared).max() < SAME_STEP:
            return first
        second = self.recent.aligned(current.grey, Poses(centres + shared, turns))
        errors = [
            np.vecdot((poses.read(current.grey) - self.recent.greys) ** 2, self.recent.weights) + 9
            for poses in (first, second)
        ]
        share = 1 / (1 + (errors[1] / errors[0]) ** 4)
        apart = np.abs(first.centres - second.centres) > 4
        return first.towards(second, np.where(apart, share.round(), share))

    def _without_drift(self, current: _Picture, poses: Poses) -> tuple[Poses, np.ndarray]:
        """Moved to the anchor as far as that matches, and else to the neighbours; and the match."""
        anchored = self.anchor.aligned(current.grey, poses)
        match = self.anchor.correlation(anchored.read(current.grey))
        share = np.clip((match - WEAK) / (SURE - WEAK), 0, 1)
        centres, turns = poses.towards(anchored, share)
        if self.visible.sum() > MIN_VOTES:
            centres += RIGIDITY * (1 - share) * rigid_offsets(self.seeds, centres, self.visible)
        return Poses(centres, turns * np.clip(np.abs(turns), *SCALES) / np.abs(turns)), match

    def _are_visible(self, current: _Picture, patches: np.ndarray) -> np.ndarray:
        likeness = self.recent.correlation(patches @ LUMA)
        error = colour_error(patches, self.recent.colours, CENTRE)
        stays = (likeness > ALIKE) | (error < OTHER_COLOUR)
        if self.visible.any() and np.median(likeness[self.visible]) < CUT:
            stays &= current.resembles(self.previous)
        return np.where(self.visible, stays, (likeness > BACK) & (error < SAME_COLOUR))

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
        poses = self.anchor.aligned(current.grey, guesses)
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
        own = self._flow_steps(current, crop)
        start = self.poses
        shared = (
            consensus(start.centres, own, self.visible) if self.visible.any() else self.velocity
        )
        poses = self._better_of(current, np.where(self.visible, own, shared), shared)
        poses, match = self._without_drift(current, poses)
        patches = poses.read(current.colour)
        has_detail = cv2.meanStdDev(current.grey[crop])[1].item() > BLANK
        self.visible = (
            self._are_visible(current, patches) & current.holds(poses.centres) & has_detail
        )
        # A hidden point rides with its neighbours, or coasts.
        self.poses = Poses(start.centres + shared, start.turns).towards(poses, self.visible)
        self.velocity = self.poses.centres - start.centres
        sure = self.visible & self._are_sure(patches, match)
        error = colour_error(patches, self.recent.colours, self.recent.weights)
        self.drift += self.visible * np.maximum(error - USUAL_ERROR, 0)
        adaptation = np.float32(ADAPTATION) * self.visible
        if has_detail and not sure.all() and self.frames % 2 == 0:
            found = self._redetect(current, sure, match)
            patches = self.poses.read(current.colour)
            adaptation[found] = 1
            self.visible |= found
            sure |= found
        self.drift[sure] = 0
        colours = self.recent.colours + adaptation[:, None, None] * (patches - self.recent.colours)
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
        states.append(
            (points + moved, tracker.visible, tracker.visible & (tracker.drift < MAX_DRIFT))
        )
    return Tracks(*(np.stack(part) for part in zip(*states, strict=True)))
