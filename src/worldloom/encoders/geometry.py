"""The columns with which a slot says where its object is. Its appearance follows them.

Lengths are shares of the frame's sides, with x to the right and y down. An absent object's slot is
all zeros. So is the last slot, always: it stands for the background.
"""

from collections.abc import Iterable

import numpy as np

from worldloom.pipeline.errors import WorldloomError

PRESENCE = 0  # 1 while the object is in the picture
CENTRE = slice(1, 3)
EXTENT = 3  # the radius of a disc of the mask's area
# The means over the mask of cos 2a, sin 2a, cos 4a and sin 4a, where a is a pixel's angle about the
# centre. The first two orient a long object, and the others a square one.
ORIENTATION = slice(4, 8)
GEOMETRY = 8
MIN_STEP = 1e-3  # keeps a still scene's lengths finite when they are measured in steps


def _harmonics(offsets: np.ndarray) -> np.ndarray:
    """(..., 4) for offsets x + iy from a centre."""
    twice = (offsets / np.maximum(np.abs(offsets), 1e-9)) ** 2
    return np.stack([twice.real, twice.imag, (twice**2).real, (twice**2).imag], -1)


def group_sums(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The sums (count, C) of values (n, C), by their groups (n,)."""
    # Of no rows, bincount gives integers.
    return np.stack([np.bincount(groups, column, count) for column in values.T], 1, dtype=float)


def mask_geometry(labels: np.ndarray, slots: int, centres: np.ndarray | None = None) -> np.ndarray:
    """(T, slots, GEOMETRY) for each pixel's slot (T, H, W). The last slot is the background.

    Given the whole objects' `centres` (T, slots, 2), one that the frame's edge cuts keeps its size.
    """
    frames, height, width = labels.shape
    frame, row, column = np.nonzero(labels < slots - 1)
    groups, count = frame * slots + labels[frame, row, column], frames * slots
    areas = np.bincount(groups, minlength=count)[:, None]
    positions = np.stack([(column + 0.5) / width, (row + 0.5) / height], 1)

    def means(values: np.ndarray) -> np.ndarray:
        return group_sums(groups, values, count) / np.maximum(areas, 1)

    middles = means(positions) if centres is None else centres.reshape(count, 2) * (areas > 0)
    offsets = (positions - middles[groups]).view(complex)
    extents = np.sqrt(areas / (np.pi * height * width))
    if centres is not None:
        cut = means(((row % (height - 1) == 0) | (column % (width - 1) == 0))[:, None]) > 0
        # A disc's mean squared radius is half its extent's square, as is that of any sector of it.
        extents = np.where(cut, np.sqrt(2 * means(np.abs(offsets) ** 2)), extents)
    columns = [areas > 0, middles, extents, means(_harmonics(offsets[:, 0]))]
    return np.concatenate(columns, 1, dtype=np.float32).reshape(frames, slots, GEOMETRY)


def is_present(slots: np.ndarray) -> np.ndarray:
    """(..., N) for slots (..., N, D), which may be predicted ones."""
    return slots[..., PRESENCE] > 0.5


def typical_step(videos: Iterable[np.ndarray], frameskip: int = 1) -> float:
    """The root mean square distance that an object moves in `frameskip` frames of (T, N, D)."""
    total, count = 0.0, 0
    for video in videos:
        before, after = video[:-frameskip], video[frameskip:]
        moves = (after - before)[is_present(before) & is_present(after)][:, CENTRE]
        total += float(np.square(moves).sum())
        count += len(moves)
    return max(MIN_STEP, (total / max(1, count)) ** 0.5)


def squared_accelerations(video: np.ndarray, frameskip: int = 1) -> np.ndarray:
    """(T,) for slots (T, N, D): by frame, the summed squared misses of constant velocity."""
    before, now, after = (
        video[: -2 * frameskip],
        video[frameskip:-frameskip],
        video[2 * frameskip :],
    )
    misses = np.square((after - 2 * now + before)[..., CENTRE]).sum(-1)
    followed = is_present(before) & is_present(now) & is_present(after)
    return np.pad((misses * followed).sum(1), (2 * frameskip, 0))


def outline_labels(slots: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Each pixel's slot (T, *size) uint8, by the outlines that slots (T, N, D) describe."""
    if slots.shape[-1] < GEOMETRY:
        raise WorldloomError(f"slots must be at least {GEOMETRY} wide")
    rows, columns = ((np.arange(side, dtype=np.float32) + 0.5) / side for side in size)
    pixels = columns + 1j * rows[:, None]
    labels = np.full((len(slots), *size), slots.shape[1] - 1, np.uint8)
    depths = np.ones(labels.shape, np.float32)
    for frame, index in np.argwhere(is_present(slots)):
        slot = slots[frame, index]
        (x, y), reach = slot[CENTRE], 2 * slot[EXTENT]
        box = (
            slice(*np.searchsorted(rows, [y - reach, y + reach])),
            slice(*np.searchsorted(columns, [x - reach, x + reach])),
        )
        offsets = pixels[box] - complex(x, y)
        # The harmonics are the Fourier coefficients of the outline's squared radius.
        outline = slot[EXTENT] ** 2 * (1 + 2 * _harmonics(offsets) @ slot[ORIENTATION])
        depth = np.abs(offsets) ** 2 / np.maximum(outline, 1e-9)
        inside = depth < depths[frame][box]
        labels[frame][box][inside] = index
        depths[frame][box][inside] = depth[inside]
    return labels
