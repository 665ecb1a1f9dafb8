"""Keeping each object at one slot index through a video."""

import numpy as np
from scipy.optimize import linear_sum_assignment

# The share of a track's memory that each frame keeps.
MEMORY = 0.5


def relink(slots: np.ndarray, min_cosine: float) -> np.ndarray:
    """Reorder each frame of slots (T, N, D) to match what each index held before.

    A slot with a cosine under `min_cosine` to every track takes an unused index where there is
    one, so a new object does not inherit the index of one that left. Empty slots are all zeros.
    """
    units = slots / np.maximum(np.linalg.norm(slots, axis=2, keepdims=True), 1e-12)
    tracks = np.zeros_like(slots[0])
    linked = np.empty_like(slots)
    for frame, unit in enumerate(units):
        sizes = np.linalg.norm(tracks, axis=1, keepdims=True)
        cosines = tracks @ unit.T / np.maximum(sizes, 1e-12)
        gains = np.where((sizes > 0) & unit.any(1), cosines - min_cosine, 0)
        order = linear_sum_assignment(gains, maximize=True)[1]
        linked[frame] = slots[frame, order]
        tracks = np.where(unit[order].any(1, keepdims=True), MEMORY * tracks + unit[order], tracks)
    return linked
