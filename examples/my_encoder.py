"""An encoder that needs flat colours: a slot is the centre and radius of one colour's pixels."""

from typing import Any

import numpy as np
from scipy.cluster.vq import kmeans2, vq


class MyEncoder:
    def __init__(self, num_slots: int = 6, min_contrast: float = 40) -> None:
        self.num_slots = num_slots
        self.min_contrast = min_contrast

    def _stands_out(self, pixels: np.ndarray) -> np.ndarray:
        return np.linalg.norm(pixels - self.background, axis=-1) > self.min_contrast

    def fit(self, episodes: list[Any]) -> None:
        """Find the background's colour, and cluster the others."""
        pixels = np.concatenate([e.frames[0].reshape(-1, 3) for e in episodes[:64]]).astype(float)
        self.background = np.median(pixels, 0)
        self.colours = kmeans2(pixels[self._stands_out(pixels)], self.num_slots - 1, minit="++")[0]

    def encode(self, frames: np.ndarray) -> np.ndarray:
        """Frames (T, H, W, 3) to slots (T, N, 3) in frame widths. The last is the background's."""
        slots = np.zeros((len(frames), self.num_slots, 3))
        for frame, found in zip(frames, slots, strict=True):
            rows, columns = np.nonzero(self._stands_out(frame))
            nearest = vq(frame[rows, columns].astype(float), self.colours)[0]
            for slot in np.unique(nearest):
                own = nearest == slot
                found[slot] = columns[own].mean(), rows[own].mean(), np.sqrt(own.sum() / np.pi)
        return slots / frames.shape[2]

    def segment(self, slots: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Each pixel's slot (T, H, W), with each slot as a disc."""
        rows, columns = np.indices(size) / size[1]
        x, y, radius = np.moveaxis(slots, 2, 0)[..., None, None]
        inside = np.hypot(columns - x, rows - y) < radius
        return np.where(inside.any(1), inside.argmax(1), self.num_slots - 1)
