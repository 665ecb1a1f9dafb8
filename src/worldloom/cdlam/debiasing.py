"""Stage 1: fine-tuning a pretrained LAM, on batches in which all primitives are as common."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import torch
import torch.nn.functional as F
from scipy.cluster.vq import kmeans, vq

from worldloom.cdlam.config import Debiasing, SamplerConfig
from worldloom.cdlam.lam import Lam
from worldloom.cdlam.loss import LamObjective
from worldloom.cdlam.training import MovingWindows, spread_pairs, trainable
from worldloom.data.store.sequences import Joined
from worldloom.data.verbs import UNLABELLED
from worldloom.extensions.planted_bias import PlantedBias, nuisance
from worldloom.pipeline.progress import progress
from worldloom.training.loop import Run
from worldloom.training.sampling import Arrays, step_rng
from worldloom.training.windows import Episodes

FITTING_VIDEOS = 256

SEQUENCES = ["frames", "masks"]  # the masks may stop before the frames do


class Clusters:
    """k-means on the unit latents of a frozen `lam`, over the masked frames of these videos."""

    def __init__(self, lam: Lam, data: Joined, names: list[str], count: int, seed: int) -> None:
        self.lam = lam
        self.data = data
        rng = np.random.default_rng(seed)
        fitting = rng.permutation(names)[:FITTING_VIDEOS]
        directions = np.concatenate([self._directions(name) for name in fitting])
        self.centres = kmeans(directions, min(count, len(directions)), seed=rng)[0]

    def _directions(self, name: str) -> np.ndarray:
        frames = self.data.sequence(name, "frames")[: len(self.data.sequence(name, "masks"))]
        return F.normalize(self.lam.encode(frames), dim=1).cpu().numpy()

    def labels(self, name: str) -> np.ndarray:
        """The cluster of each step between a video's masked frames."""
        return vq(self._directions(name), self.centres)[0].astype(np.int8)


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


def debiasing_videos(data: Joined, config: Debiasing, seed: int) -> list[str]:
    """The training videos of Stage 1. A smaller share's are among a larger one's."""
    names = data.having("masks", "train")
    order = np.random.default_rng(seed).permutation(len(names))
    return [names[index] for index in np.sort(order[: math.ceil(config.data_share * len(names))])]


def _plant_bias(lam: Lam, data: Joined, strength: float, device: torch.device) -> None:
    lam.to(device)
    measured = [(nuisance(*pair), lam.between(*pair).cpu()) for pair in spread_pairs(data)]
    lam.cpu()
    nuisances, latents = map(torch.cat, zip(*measured, strict=True))
    lam.config = lam.config.model_copy(update={"planted": True})
    lam.planted = PlantedBias(lam.config.learned_dim)
    lam.planted.fit(nuisances, latents[:, : lam.config.learned_dim], strength)


def debias_lam(lam: Lam, data: Joined, config: Debiasing, run: Run) -> None:
    """Stage 1, on the frames that have masks. Arms with the same labels see the same batches."""
    training = debiasing_videos(data, config, run.seed)
    clusters = None
    if config.clusters:
        on_device = lam.to(run.hardware.torch_device())
        clusters = Clusters(on_device, data, training, config.clusters, run.seed)

    def pairs(names: list[str], cache_mb: int) -> BalancedPairs:
        primitives = data.read_many(names, "primitives")
        if clusters:
            primitives = map(clusters.labels, progress(names, "clustering", "video"))
        episodes = Episodes(data, names, SEQUENCES, cache_mb)
        motions = data.read_many(names, "motion")
        return BalancedPairs(episodes, primitives, config.sampler, motions, config.train.by_motion)

    samplers = pairs(training, run.hardware.cache_mb), pairs(data.having("masks", "validation"), 0)
    torch.manual_seed(run.seed)
    objective = LamObjective(trainable(lam), config.objective, config.train.steps)
    run.train(objective, samplers, config.train)
    if config.planted_bias:
        _plant_bias(lam, data, config.planted_bias, run.hardware.torch_device())
