"""Stage 1: fine-tuning a pretrained LAM on the debiasing objective."""

import math

import numpy as np
import torch

from worldloom.cdlam.clustered_primitives import Clusters
from worldloom.cdlam.config import Debiasing
from worldloom.cdlam.lam import Lam
from worldloom.cdlam.objective import LamObjective
from worldloom.cdlam.sampler import SEQUENCES, BalancedPairs
from worldloom.pipeline.progress import progress
from worldloom.store.sequences import Joined
from worldloom.training.loop import Run
from worldloom.training.windows import Episodes


def debiasing_videos(data: Joined, config: Debiasing, seed: int) -> list[str]:
    """The training videos of Stage 1. A smaller share's are among a larger one's."""
    names = data.having("masks", "train")
    order = np.random.default_rng(seed).permutation(len(names))
    return [names[index] for index in np.sort(order[: math.ceil(config.data_share * len(names))])]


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
        return BalancedPairs(Episodes(data, names, SEQUENCES, cache_mb), primitives, config.sampler)

    samplers = pairs(training, run.hardware.cache_mb), pairs(data.having("masks", "validation"), 0)
    torch.manual_seed(run.seed)
    objective = LamObjective(lam.requires_grad_(), config.objective, config.train.steps)
    run.train(objective, samplers, config.train)
