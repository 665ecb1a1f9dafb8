"""Stage 1: fine-tuning a pretrained LAM on the debiasing objective."""

import math
from collections.abc import Iterator
from copy import deepcopy

import numpy as np
import torch

from worldloom.cdlam.clustered_primitives import Clusters
from worldloom.cdlam.config import Debiasing
from worldloom.cdlam.lam import Lam
from worldloom.cdlam.objective import LamObjective
from worldloom.cdlam.sampler import balanced_pairs
from worldloom.store.sequences import Joined
from worldloom.training.loop import Batch, Run
from worldloom.training.windows import in_batches, pools


def debiasing_videos(data: Joined, config: Debiasing, seed: int) -> list[str]:
    """The training videos of Stage 1. A smaller share's are among a larger one's."""
    names = data.having("masks", "train")
    order = np.random.default_rng(seed).permutation(len(names))
    return [names[index] for index in np.sort(order[: math.ceil(config.data_share * len(names))])]


def debias_lam(lam: Lam, data: Joined, config: Debiasing, run: Run) -> None:
    """Stage 1, on the frames that have masks. Arms with the same labels see the same batches."""
    training = debiasing_videos(data, config, run.seed)
    clusters = (
        Clusters(deepcopy(lam), data, training, config.clusters, run.seed)
        if config.clusters
        else None
    )

    def batches(names: list[str]) -> Iterator[Batch]:
        rng = np.random.default_rng(run.seed)
        size = config.train.batch_size
        sequences = ["frames", "masks", *([] if clusters else ["primitives"])]
        episodes = pools(data, names, sequences, run.hardware.cache_mb, rng)
        labelled = clusters.labelled(episodes) if clusters else episodes
        return in_batches(balanced_pairs(labelled, config.sampler, size, rng), size)

    torch.manual_seed(run.seed)
    objective = LamObjective(lam.requires_grad_(), config.objective, config.train.steps)
    run.train(objective, map(batches, (training, data.having("masks", "validation"))), config.train)
