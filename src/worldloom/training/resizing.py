"""Stored frames at the size of a model that reads small square ones."""

from collections.abc import Iterable, Iterator

import numpy as np

from worldloom.nn.pixels import resized_video
from worldloom.store.sequences import Joined, LazySequence, SequenceStore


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
