"""Geometry of boolean masks."""

import cv2
import numpy as np

# Points are seeded this share of a mask's greatest depth inside it, or this share of the frame.
EDGE_SHARE, MAX_EDGE = 0.5, 0.03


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
