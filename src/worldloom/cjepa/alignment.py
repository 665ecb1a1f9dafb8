"""Which annotated object each slot follows, found without masks or a camera matrix.

Annotations give positions on the ground, and slots give them in the picture. A homography joins the
two. It is first fitted to tracks that come, go and move at the same times.
"""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from worldloom.slots.geometry import CENTRE, EXTENT, is_present

MIN_POINTS = 8
REACH = 1.5  # a slot follows an object that is within this many of its extents


def _activity(positions: np.ndarray, present: np.ndarray) -> np.ndarray:
    """(N, 2 T - 1) from (T, N, 2): when each track shows and moves, whatever its units."""
    speeds = np.linalg.norm(np.diff(positions, axis=0), axis=2) * (present[1:] & present[:-1])
    return np.concatenate([present, speeds / max(speeds.max(), 1e-9)]).T


def _by_activity(slots: np.ndarray, states: np.ndarray) -> np.ndarray:
    present = is_present(slots)
    in_view = states[..., 5] > 0
    ours = _activity(slots[..., CENTRE], present)
    theirs = _activity(states[..., :2], in_view)
    rows, columns = linear_sum_assignment(np.abs(ours[:, None] - theirs).sum(2))
    followed = np.full(present.shape, -1)
    followed[:, rows] = np.where(present[:, rows] & in_view[:, columns], columns, -1)
    return followed


def followed_objects(slots: np.ndarray, states: np.ndarray, camera: np.ndarray) -> np.ndarray:
    """(T, N): the object of `states` (T, K, 6) that each of slots (T, N, D) follows, or -1."""
    positions = cv2.perspectiveTransform(states[..., :2].astype(float), camera)
    distances = np.linalg.norm(slots[:, :, None, CENTRE] - positions[:, None], axis=3)
    nearest = distances.argmin(2)
    near = is_present(slots) & (distances.min(2) < REACH * slots[..., EXTENT])
    return np.where(near, nearest, -1)


def fit_camera(videos: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray | None:
    """The homography (3, 3) from the ground to slots' centres, for pairs of slots and states.

    None if the slots follow too few objects to tell.
    """
    camera = None
    for _ in range(3):
        positions, centres = [], []
        for slots, states in videos:
            followed = (
                _by_activity(slots, states)
                if camera is None
                else followed_objects(slots, states, camera)
            )
            frame, slot = np.nonzero(followed >= 0)
            positions.append(states[frame, followed[frame, slot], :2])
            centres.append(slots[frame, slot, CENTRE])
        if sum(map(len, positions)) < MIN_POINTS:
            break
        found, _ = cv2.findHomography(np.concatenate(positions), np.concatenate(centres), cv2.LMEDS)
        camera = camera if found is None else found
    return camera
