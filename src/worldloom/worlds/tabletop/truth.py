"""True tracks of a rendered video.

`labels` (T, S, S) give each pixel's part, by its place in ORDER. `placements` (T, parts, 3, 3) lead
from pixels around a part's origin to those of the frame.
"""

from itertools import product

import cv2
import numpy as np

from worldloom.worlds.tabletop.sprites import ORDER

TRUE_TRACKS = 16
EDGE = 0.03  # of the frame: true tracks start as far inside the mask as those that FDCE scores
SPACING = 1 / 64  # of the frame, between the points on a thing


def _grid(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """Points (n, 2) that cover a box, clear of its edge."""
    xs = np.arange(left + SPACING / 2, right - SPACING / 4, SPACING)
    ys = np.arange(top + SPACING / 2, bottom - SPACING / 4, SPACING)
    return np.array(list(product(xs, ys)))


def _disc(radius: float) -> np.ndarray:
    points = _grid(-radius, -radius, radius, radius)
    return points[np.linalg.norm(points, axis=1) < radius - SPACING / 4]


# In frame widths from each part's origin. The bowl is never handled.
POINTS_ON = {
    "arm": np.array(list(product((-0.035, 0.035), (0.11, 0.18, 0.25, 0.32)))),
    "drawer": _grid(-0.115, -0.07, 0.115, -0.02),
    "block": _grid(-0.045, -0.045, 0.045, 0.045),
    "cube": _grid(-0.045, -0.045, 0.045, 0.045),
    "sponge": _grid(-0.045, -0.06, 0.045, 0.05),
    "cup": _disc(0.052),
}


def _visible(labels: np.ndarray, tracks: np.ndarray, parts: np.ndarray) -> np.ndarray:
    size = labels.shape[1]
    x, y = np.rint(tracks).astype(int).clip(0, size - 1).transpose(2, 0, 1)
    inside = ((tracks >= 0) & (tracks <= size - 1)).all(2)
    return inside & (labels[np.arange(len(labels))[:, None], y, x] == parts)


def foreground_tracks(
    labels: np.ndarray, first_mask: np.ndarray, placements: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Tracks (T, N, 2) of random points in the first mask, and whether each is visible (T, N)."""
    size = len(first_mask)
    inner = cv2.erode(first_mask.astype(np.uint8), np.ones((2 * int(EDGE * size) + 1,) * 2))
    rows, columns = rng.choice(np.argwhere(inner), TRUE_TRACKS).T
    parts = labels[0, rows, columns]
    motions = placements[:, parts] @ np.linalg.inv(placements[0, parts])
    tracks = np.einsum("tnij,jn->tni", motions, [columns, rows, np.ones(TRUE_TRACKS)])[..., :2]
    return tracks.astype(np.float32), _visible(labels, tracks, parts)


def part_points(
    labels: np.ndarray, placements: np.ndarray, held: list[str | None]
) -> dict[str, np.ndarray]:
    """`points` (T, N, 2) on the arm and on all that it can handle, and for each frame and point
    whether it is visible, on the body, and on what is `held`."""
    names = [name for name, points in POINTS_ON.items() for _ in points]
    parts = np.array([ORDER.index(name) for name in names])
    offsets = labels.shape[1] * np.concatenate(list(POINTS_ON.values()))
    points = np.einsum(
        "tnij,nj->tni", placements[:, parts, :2], np.c_[offsets, np.ones(len(names))]
    )
    return {
        "points": points.astype(np.float32),
        "points_visible": _visible(labels, points, parts),
        "points_on_body": np.array([[name == "arm" for name in names]] * len(held)),
        "points_held": np.array([[name == thing for name in names] for thing in held]),
    }
