"""Stage 1: fine-tuning a pretrained LAM on the debiasing objective."""

import math

import numpy as np
import torch

from worldloom.cdlam.clustered_primitives import Clusters
from worldloom.cdlam.config import Debiasing
from worldloom.cdlam.lam import Lam
from worldloom.cdlam.objective import LamObjective
from worldloom.cdlam.planted_bias import PlantedBias, nuisance
from worldloom.cdlam.sampler import SEQUENCES, BalancedPairs
from worldloom.cdlam.training import spread_pairs, trainable
from worldloom.pipeline.progress import progress
from worldloom.store.sequences import Joined
from worldloom.training.loop import Run
from worldloom.training.windows import Episodes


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
