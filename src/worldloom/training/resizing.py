"""Stored frames at the size of a model that reads small square ones."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np

from worldloom.store.sequences import Joined, LazySequence, SequenceStore


def resized_video(frames: np.ndarray, side: int) -> np.ndarray:
    """Frames (T, H, W, 3) uint8, squeezed to (T, side, side, 3)."""
    method = cv2.INTER_AREA if side < frames.shape[1] else cv2.INTER_LINEAR
    return np.stack(
        [cv2.resize(np.ascontiguousarray(f), (side, side), interpolation=method) for f in frames]
    )


class Resized(Joined):
    """Joined stores whose `frames` are resized as they are read."""

    def __init__(self, side: int, *stores: SequenceStore) -> None:
        super().__init__(*stores)
        self.side = side

    def nbytes(self, episode: str, sequence: str) -> int:
        stored: LazySequence = self.sequence(episode, sequence)
        return len(stored) * self.side**2 * 3 if sequence == "frames" else stored.nbytes

    def read_many(self, episodes: Iterable[str], sequence: str) -> Iterator[np.ndarray]:
        for rows in super().read_many(episodes, sequence):
            yield resized_video(rows, self.side) if sequence == "frames" else rows
