"""Sampling more windows where something moves. In real video, mostly nothing does."""

from collections.abc import Iterable, Sequence

import numpy as np

from worldloom.store.sequences import Joined
from worldloom.training.sampling import step_rng
from worldloom.training.windows import Episodes, Windows, split_episodes


class MovingWindows(Windows):
    """A `share` of each batch is sampled by its mean motion, and the rest as any windows are."""

    def __init__(
        self,
        data: Episodes,
        sequences: Sequence[str],
        frames: int,
        motions: Iterable[np.ndarray] = (),
        share: float = 0,
    ) -> None:
        """`motions` has each episode's, by step."""
        super().__init__(data, sequences, frames)
        self.share = share
        if share:
            steps = np.ones(frames - 1)
            weights = [
                np.convolve(motion, steps, "valid")[:count]
                for motion, count in zip(motions, np.diff(self.firsts), strict=True)
            ]
            self.cumulative = np.cumsum(np.concatenate(weights) + 1e-9)

    def choose(self, seed: int, step: int, size: int) -> np.ndarray:
        chosen = super().choose(seed, step, size)
        if count := round(self.share * size):
            picks = step_rng(seed, step).spawn(1)[0].random(count) * self.cumulative[-1]
            chosen[-count:] = self.located(np.searchsorted(self.cumulative, picks))
        return chosen


def moving_windows(
    data: Joined, sequences: Sequence[str], frames: int, share: float, cache_mb: int
) -> list[MovingWindows]:
    """For training, and for validation."""
    return [
        MovingWindows(split, sequences, frames, data.read_many(split.names, "motion"), share)
        for split in split_episodes(data, sequences, cache_mb)
    ]
