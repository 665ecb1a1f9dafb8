"""What tracked points say of one another's motion. Positions and steps are complex numbers."""

import numpy as np

# In pixels: who is a neighbour now, and who was in the first frame.
NEAR = 25
NEAR_AT_FIRST = 30
# Points whose displacements differ by much more than this are on different parts.
SAME_PART = 15
SAME_STEP = 3  # pixels from the median step, past which a step is odd


def _squared_distances(positions: np.ndarray) -> np.ndarray:
    return np.abs(positions[:, None] - positions) ** 2


def _median(steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The geometric median of N steps, for each row of `weights` (M, N)."""
    shares = weights
    for _ in range(3):
        median = shares @ steps / shares.sum(1)
        shares = weights / np.sqrt(0.5 + np.abs(steps - median[:, None]) ** 2)
    return median


def consensus(positions: np.ndarray, steps: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each of N points, the weighted median step of those around it. Odd steps count less."""
    weights = weights + 1e-9
    weights = weights / (1 + np.abs((steps - _median(steps, weights[None])) / SAME_STEP) ** 2)
    nearness = (1 - 0.9 * np.eye(len(steps))) / (_squared_distances(positions) + NEAR**2) ** 2
    return _median(steps, weights * nearness).astype(np.complex64)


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
