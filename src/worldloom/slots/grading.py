"""Grading slots against true masks. True labels are 0 for background and 1 up for objects."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from worldloom.slots.geometry import CENTRE, is_present, mask_geometry

# An object with less than this share of its largest area showing is too cut off to judge.
MIN_VISIBLE_SHARE = 0.5


def overlaps(truth: np.ndarray, assigned: np.ndarray, num_slots: int) -> np.ndarray:
    """Pixel counts (T, objects, slots), from true labels and slot indices, each (T, H, W)."""
    shape = len(truth), int(truth.max()) + 1, num_slots
    frames = np.arange(len(truth))[:, None, None]
    cells = np.ravel_multi_index((frames, truth, assigned), shape)
    return np.bincount(cells.ravel(), minlength=np.prod(shape)).reshape(shape)[:, 1:]


def adjusted_rand_index(table: np.ndarray) -> float:
    """ARI from a contingency table. 1 is the same grouping, and 0 is chance."""

    def pairs(counts: np.ndarray) -> float:
        return float((counts * (counts - 1.0)).sum() / 2)

    rows = pairs(table.sum(1))
    columns = pairs(table.sum(0))
    expected = rows * columns / max(1.0, pairs(table.sum()))
    room = (rows + columns) / 2 - expected
    return (pairs(table) - expected) / room if room else 1.0


def video_fg_ari(counts: np.ndarray) -> float:
    """ARI over the foreground pixels of all frames at once, so a change of slot costs."""
    return adjusted_rand_index(counts.sum(0))


def _well_visible(counts: np.ndarray) -> np.ndarray:
    areas = counts.sum(2)
    return areas > MIN_VISIBLE_SHARE * areas.max(0)


def identity_swaps(counts: np.ndarray) -> float:
    """The mean number of times that an object passes from one slot to another."""
    changes = [np.count_nonzero(np.diff(slots[slots >= 0])) for slots in owners(counts).T]
    return float(np.mean(changes))


def owners(counts: np.ndarray) -> np.ndarray:
    """(T, objects): the slot with most of each object, or -1 where too little of it shows."""
    return np.where(_well_visible(counts), counts.argmax(2), -1).astype(np.int16)


def whole_centres(truth: np.ndarray, objects: int) -> np.ndarray:
    """(T, objects, 2) in pixels, and NaN where an object is absent or the frame's edge cuts it."""
    # The geometry's last slot is the background.
    geometry = mask_geometry(np.where(truth > 0, truth - 1, objects), objects + 1)
    centres = geometry[..., CENTRE] * truth.shape[:0:-1] - 0.5
    centres[~is_present(geometry)] = np.nan
    edges = np.concatenate([truth[:, 0], truth[:, -1], truth[:, :, 0], truth[:, :, -1]], 1)
    centres[np.arange(len(truth))[:, None], edges.astype(int) - 1] = np.nan
    return centres[:, :objects].astype(np.float32)


def probe_pairs(
    slots: np.ndarray, truth: np.ndarray, counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Slots (n, D), and the centre (n, 2) in pixels of the object that each one follows."""
    visible = _well_visible(counts)
    y, x = np.indices(truth.shape[1:])
    inputs, centres = [], []
    for index, slot in zip(*linear_sum_assignment(counts.sum(0), maximize=True), strict=True):
        masks = truth[visible[:, index]] == index + 1
        moments = [(masks * axis).sum((1, 2)) / masks.sum((1, 2)) for axis in (x, y)]
        inputs.append(slots[visible[:, index], slot])
        centres.append(np.stack(moments, 1))
    return np.concatenate(inputs), np.concatenate(centres)
