"""What the points around each point say of its motion. Positions are complex, in pixels."""

import numpy as np

NEAR = 20
NEAR_AT_FIRST = 30
# Points whose displacements differ by much more than this are on different parts.
SAME_PART = 15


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
