"""Where in a foreground FDCE's tracks start."""

import cv2
import numpy as np

from worldloom.motion.flow import grey
from worldloom.motion.masks import EDGE_SHARE, MAX_EDGE, resized_masks
from worldloom.motion.tracker import SIDES

POINTS = 16
POINTS_A_PART = 2
MIN_PART = 0.02  # of the foreground: anything smaller is a speck
ROUNDS = 8


def _cells(candidates: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """K-means of pixels (n, 2), begun from points far apart: each one's cell, and its distance."""
    centres = candidates[[len(candidates) // 2]]
    distances = np.linalg.norm(candidates - centres, axis=1, keepdims=True)
    for _ in range(min(count, len(candidates)) - 1):
        centres = np.vstack([centres, candidates[distances.min(1).argmax()]])
        distances = np.c_[distances, np.linalg.norm(candidates - centres[-1], axis=1)]
    for _ in range(ROUNDS):
        cells = distances.argmin(1)
        centres = np.stack([candidates[cells == cell].mean(0) for cell in np.unique(cells)])
        distances = np.linalg.norm(candidates[:, None] - centres, axis=2)
    return distances.argmin(1), distances.min(1)


def _part_seeds(part: np.ndarray, texture: np.ndarray, count: int) -> list[np.ndarray]:
    depth = cv2.distanceTransform(np.pad(part, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    inner = depth >= min(EDGE_SHARE * depth.max(), MAX_EDGE * min(part.shape))
    candidates = np.argwhere(inner)[:, ::-1].astype(np.float32)
    cells, distances = _cells(candidates, count)
    merit = texture[inner] * np.exp(-(distances**2) / (2 * distances.mean() ** 2 + 1e-6))
    return [candidates[cells == cell][merit[cells == cell].argmax()] for cell in np.unique(cells)]


def seed_points(frame: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Up to 16 points (n, 2), x and y, in a mask (H, W) of an RGB frame, away from its edge.

    The mask is cut into cells of like area, and each gets a point on texture near its middle.
    A separate part, such as a handled object, gets at least two.
    """
    image = grey(frame, *SIDES)
    scaled = resized_masks(mask[None], image.shape)[0]
    if not scaled.any():
        return np.argwhere(mask)[:1, ::-1].astype(np.float32)
    corners = cv2.cornerMinEigenVal(cv2.GaussianBlur(image, (0, 0), 1), 7)
    texture = np.sqrt(np.maximum(corners, 0)) + 1e-4
    _, labels = cv2.connectedComponents(scaled.astype(np.uint8))
    areas = np.bincount(labels[scaled])
    parts = np.argsort(-areas, kind="stable")[: POINTS // POINTS_A_PART]
    parts = parts[areas[parts] >= min(MIN_PART * areas.sum(), areas.max())]
    counts = np.full(len(parts), POINTS_A_PART)
    while counts.sum() < POINTS:
        counts[(areas[parts] / counts).argmax()] += 1
    seeds = [
        seed
        for part, count in zip(parts, counts, strict=True)
        for seed in _part_seeds(labels == part, texture, count)
    ]
    scale = np.divide(mask.shape, image.shape)[::-1]
    return ((np.stack(seeds) + 0.5) * scale - 0.5).astype(np.float32)
