"""Stage 1's batches, in which every primitive is as common as any other."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from worldloom.cdlam.config import SamplerConfig
from worldloom.cdlam.moving_windows import MovingWindows
from worldloom.training.sampling import Arrays, step_rng
from worldloom.training.windows import Episodes
from worldloom.verbs.primitives import UNLABELLED

SEQUENCES = ["frames", "masks"]  # the masks may stop before the frames do


class BalancedPairs(MovingWindows):
    """Two frames, the second's mask, the primitive that leads to it, and the episode's number."""

    def __init__(
        self,
        data: Episodes,
        primitives: Iterable[np.ndarray],
        config: SamplerConfig,
        motions: Iterable[np.ndarray] = (),
        by_motion: float = 0,
    ) -> None:
        """`primitives` has each episode's, by frame."""
        super().__init__(data, SEQUENCES, 2, motions, by_motion)
        self.config = config
        lengths = data.lengths("masks")
        self.primitives = [own[: n - 1] for own, n in zip(primitives, lengths, strict=True)]
        showing = defaultdict(list)
        for episode, own in enumerate(self.primitives):
            for verb in np.unique(own[own != UNLABELLED]).tolist():
                showing[verb].append(episode)
        # A primitive needs two episodes to make a positive pair.
        self.showing = {verb: np.array(own) for verb, own in showing.items() if len(own) > 1}

    def choose(self, seed: int, step: int, size: int) -> np.ndarray:
        config = self.config
        rng = step_rng(seed, step)
        group = config.videos_per_verb * config.pairs_per_video
        groups = int(config.labelled_share * size) // group if self.showing else 0
        labelled = [
            (episode, start)
            for verb in np.resize(rng.permutation(list(self.showing)), groups)
            for episode in rng.permutation(self.showing[verb])[: config.videos_per_verb]
            for start in rng.choice(
                np.flatnonzero(self.primitives[episode] == verb), config.pairs_per_video
            )
        ]
        return np.array([*labelled, *super().choose(seed, step, size)[len(labelled) :]])

    def load(self, chosen: np.ndarray) -> Arrays:
        episodes = chosen[:, 0].copy()
        rows = chosen[:, 1:] + self.offsets
        return (
            self.data.take("frames", episodes, rows),
            self.data.take("masks", episodes, rows[:, 1:])[:, 0],
            np.array([self.primitives[episode][start] for episode, start in chosen], np.int64),
            episodes,
        )
