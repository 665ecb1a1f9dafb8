"""A point tracker in CoWTracker's manner: dense flow, refined by warping against the anchor.

Chained flow drifts. So each frame is warped back along the chain onto the first, the anchor, and
the flow that is left between the two corrects the chain.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from worldloom.motion.flow import flow, grey, pixel_grid, pulled_back, sample

SIDES = (128, 480)  # the shorter side at which flow is found, at least and at most
MAX_ROUND_TRIP = 1.0  # pixels of that size
# In grey levels. A correction that matches worse is of something else, and is not applied.
MATCH_ERROR = 20
# A point's own window: its side and how far it may move the point, in pixels; the mean error in
# grey levels that counts as a match; and the least texture, in OpenCV's units.
WINDOW = 9
MAX_SNAP = 2
SNAP_ERROR = 6
MIN_TEXTURE = 1e-3


@dataclass(frozen=True)
class Tracks:
    """`points` (T, N, 2), x and y in pixels, and whether each is `visible` (T, N)."""

    points: np.ndarray
    visible: np.ndarray

    def seen(self) -> np.ndarray:
        """The points, with NaN where they are not visible."""
        return np.where(self.visible[..., None], self.points, np.nan).astype(np.float32)


def _mismatch(anchor: np.ndarray, warped: np.ndarray) -> np.ndarray:
    """The local difference (H, W) of two grey images, once a change of lighting is taken out."""
    gain = np.median(anchor[::4, ::4] / np.maximum(warped[::4, ::4], 1))
    return cv2.blur(np.abs(anchor - np.float32(gain) * warped), (7, 7))


def _refined(
    anchor: np.ndarray, current: np.ndarray, motion: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The corrected `motion` (H, W, 2) from the anchor, and where that can be trusted (H, W)."""
    grid = pixel_grid(*anchor.shape)
    inside = cv2.inRange(grid + motion, (-0.5, -0.5), tuple((grid[-1, -1] + 0.5).tolist())) > 0
    warped = np.where(inside, pulled_back(current, motion), anchor)
    forward = flow(anchor, warped)
    round_trip = forward + pulled_back(flow(warped, anchor), forward)
    before = _mismatch(anchor, warped)
    after = _mismatch(anchor, pulled_back(warped, forward))
    forward *= (after <= np.minimum(before, MATCH_ERROR))[..., None]
    agrees = (cv2.magnitude(*cv2.split(round_trip)) < MAX_ROUND_TRIP) & (after < 2 * MATCH_ERROR)
    return forward + pulled_back(motion, forward), inside & agrees


def _snapped(
    anchor: np.ndarray, current: np.ndarray, seeds: np.ndarray, guesses: np.ndarray
) -> np.ndarray:
    """Guesses (N, 2), moved to where the anchor's small window around each seed matches closely.

    Dense flow lags at corners, where its larger patches take in the background.
    """
    gain = np.median(anchor) / max(1, np.median(current))
    found, converged, errors = cv2.calcOpticalFlowPyrLK(
        anchor, cv2.convertScaleAbs(current, alpha=float(gain)), seeds, guesses.copy(),
        winSize=(WINDOW, WINDOW), maxLevel=0, flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
        minEigThreshold=MIN_TEXTURE,
    )  # fmt: skip
    near = np.linalg.norm(found - guesses, axis=1, keepdims=True) < MAX_SNAP
    return np.where((converged > 0) & (errors < SNAP_ERROR) & near, found, guesses)


def track(frames: Iterable[np.ndarray], points: np.ndarray) -> Tracks:
    """Follow points (N, 2) of the first of RGB frames (H, W, 3), which are read one at a time."""
    remaining = iter(frames)
    first = next(remaining)
    if not len(points):
        length = 1 + sum(1 for _ in remaining)
        return Tracks(np.empty((length, 0, 2)), np.empty((length, 0), bool))
    anchor = previous = grey(first, *SIDES)
    scale = np.divide(anchor.shape, first.shape[:2])[::-1]
    seeds = ((points + 0.5) * scale - 0.5).astype(np.float32)[None]
    motion = np.zeros((*anchor.shape, 2), np.float32)
    lag = np.zeros_like(seeds[0])
    found = [points]
    visible = [np.ones(len(points), bool)]
    for current in (grey(frame, *SIDES) for frame in remaining):
        chained = motion + pulled_back(flow(previous, current), motion)
        motion, trusted = _refined(anchor, current, chained)
        dense = seeds[0] + sample(motion, seeds)[0]
        lag = _snapped(anchor, current, seeds[0], dense + lag) - dense
        found.append(points + (dense + lag - seeds[0]) / scale)
        visible.append(sample(trusted.astype(np.float32), seeds)[0] > 0.5)
        previous = current
    return Tracks(np.stack(found), np.stack(visible))
