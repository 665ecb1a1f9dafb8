"""The geometry of boolean masks, and where in one FDCE's tracks start."""

import cv2
import numpy as np

from worldloom.evaluation.fdce.flow import grey
from worldloom.evaluation.fdce.tracker import SIDES

# Points are seeded this share of a mask's greatest depth inside it, or this share of the frame.
EDGE_SHARE, MAX_EDGE = 0.5, 0.03

POINTS = 16
POINTS_A_PART = 2
MIN_PART = 0.02  # of the foreground: anything smaller is a speck
ROUNDS = 8


def overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Intersection over union of masks (..., H, W). Two empty masks give 0."""
    both, either = (np.count_nonzero(m, axis=(-2, -1)) for m in (first & second, first | second))
    return both / np.maximum(either, 1)


def resized_masks(masks: np.ndarray, size: tuple[int, ...]) -> np.ndarray:
    """Masks (n, H, W) at another height and width."""
    method = cv2.INTER_AREA if size[0] < masks.shape[1] else cv2.INTER_LINEAR
    return np.stack(
        [cv2.resize(m.astype(np.float32), size[::-1], interpolation=method) >= 0.5 for m in masks]
    )


def grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2)) > 0


def largest_regions(mask: np.ndarray, count: int) -> list[np.ndarray]:
    """Connected ones, the largest first. Specks and threads are no part of any."""
    opened = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(opened)
    return [labels == 1 + index for index in np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:count]]


def spread_points(mask: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` points (n, 2), x and y, spread over a mask (H, W) and away from its edge."""
    depth = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    inner = (depth > 0) & (depth >= min(EDGE_SHARE * depth.max(), MAX_EDGE * min(mask.shape)))
    candidates = np.argwhere(inner)[:, ::-1].astype(np.float32)
    if len(candidates) <= count:
        return candidates
    chosen, nearest = [], depth[inner]
    for _ in range(count):
        chosen.append(candidates[nearest.argmax()])
        distances = np.linalg.norm(candidates - chosen[-1], axis=1)
        nearest = distances if len(chosen) == 1 else np.minimum(nearest, distances)
    return np.stack(chosen)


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
