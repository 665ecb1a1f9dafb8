"""What the scene probes read from slots (..., T, N, D). Lengths are in `step`s of frame widths."""

import numpy as np

from worldloom.slots.geometry import CENTRE, EXTENT, ORIENTATION, is_present

# A collision at frame t has happened since frame t - 1. These frames show it from both sides.
BEFORE, AFTER = 3, 2
WINDOW = BEFORE + 1 + AFTER
NEAR = 3.0  # steps between two outlines, past which they are not colliding
STATE_INPUTS, PAIR_INPUTS = 21, 66


def _windows(slots: np.ndarray, where: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Positions (n, WINDOW) as x + iy about the indices (..., frame, slot), and which are known."""
    *videos, frame, slot = (index[:, None] for index in where)
    frames = frame + np.arange(-BEFORE, AFTER + 1)
    rows = slots[..., : CENTRE.stop][(*videos, frames.clip(0, slots.shape[-3] - 1), slot)]
    known = is_present(rows) & (frames >= 0) & (frames < slots.shape[-3])
    return rows[..., CENTRE] @ [1, 1j], known


def _changes(values: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    both = known[:, 1:] & known[:, :-1]
    return np.diff(values) * both, both


def attribute_inputs(slots: np.ndarray) -> np.ndarray:
    """(n, D - 4) for slots (n, D): the size, how long and how square it is, and the appearance."""
    harmonics = np.linalg.norm(slots[:, ORIENTATION].reshape(-1, 2, 2), axis=2)
    margin = 0.5 - np.abs(slots[:, CENTRE] - 0.5).max(1)
    uncut = np.clip(margin / np.maximum(slots[:, EXTENT], 1e-6), -1, 1.5)
    return np.c_[slots[:, EXTENT], harmonics, uncut, slots[:, ORIENTATION.stop :]]


def state_inputs(slots: np.ndarray, where: tuple[np.ndarray, ...], step: float) -> np.ndarray:
    """(n, STATE_INPUTS): how near the picture's edge each indexed slot is, and how fast it goes."""
    positions, known = _windows(slots, where)
    velocities, both = _changes(positions / step, known)
    drifts = [
        np.abs(velocities[:, part].sum(1)) / np.maximum(both[:, part].sum(1), 1)
        for part in (slice(BEFORE), slice(BEFORE, None), slice(None))
    ]
    speeds = np.log(np.c_[np.abs(velocities), *drifts] + 0.01)
    centres = slots[where][:, CENTRE]
    margins = np.c_[centres, 1 - centres] / step
    edge = margins.min(1)
    return np.c_[known, speeds, np.tanh(margins / 4), np.tanh(edge), np.tanh(8 * edge), drifts[2]]


def near_pairs(slots: np.ndarray, step: float) -> tuple[np.ndarray, ...]:
    """The indices (..., frame, first, second) of present pairs that are NEAR, each pair once."""
    positions = slots[..., CENTRE] @ [1, 1j]
    extents = slots[..., EXTENT]
    present = is_present(slots)
    gaps = np.abs(positions[..., None] - positions[..., None, :])
    gaps -= extents[..., None] + extents[..., None, :]
    return np.nonzero(np.triu(present[..., None] & present[..., None, :] & (gaps < NEAR * step), 1))


def pair_inputs(slots: np.ndarray, pairs: tuple[np.ndarray, ...], step: float) -> np.ndarray:
    """(n, 2, PAIR_INPUTS): each pair's gaps and motion along the line between them, both ways."""
    *when, first, second = pairs
    ends = [(*when, first), (*when, second)]
    tracks = [_windows(slots, end) for end in ends]
    offsets = tracks[1][0] - tracks[0][0]
    known = tracks[0][1] & tracks[1][1]
    radii = sum(slots[end][:, EXTENT, None] for end in ends)
    gaps = np.where(known, (np.abs(offsets) - radii) / step, NEAR)
    axis = offsets[:, BEFORE, None] / np.maximum(np.abs(offsets[:, BEFORE, None]), 1e-9)
    sides = []
    for end, (positions, seen), direction in zip(ends, tracks, (axis, -axis), strict=True):
        velocities, both = _changes(positions / step / direction, seen)
        rates = np.c_[velocities, _changes(velocities, both)[0]]
        harmonics = slots[end][:, ORIENTATION].reshape(-1, 2, 2) @ [1, 1j] / direction ** [2, 4]
        changes = np.log(np.abs(rates[:, WINDOW - 1 :]) + 0.03)
        sides.append(np.c_[rates.real, rates.imag, changes, harmonics.real])
    shared = np.c_[known, gaps.clip(max=2 * NEAR), np.tanh(3 * gaps)]
    return np.stack([np.c_[shared, *sides], np.c_[shared, *sides[::-1]]], 1)
