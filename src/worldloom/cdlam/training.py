"""Pretraining the LAM, and training the ACWM at each stage."""

import torch

from worldloom.cdlam.acwm import Acwm, SavedAcwmConfig
from worldloom.cdlam.bridge import Bridge
from worldloom.cdlam.config import AcwmPretraining, ObjectiveConfig
from worldloom.cdlam.lam import Lam, LamPretraining, SavedLamConfig
from worldloom.cdlam.objective import LamObjective
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.config import TrainConfig
from worldloom.training.loop import Run
from worldloom.training.windows import window_batches


def pretrain_lam(videos: SequenceStore, config: LamPretraining, run: Run) -> Lam:
    """Reconstruction alone, on every training video."""
    torch.manual_seed(run.seed)
    lam = Lam(SavedLamConfig(**config.model.model_dump(), size=videos.details["size"]))
    objective = LamObjective(lam, ObjectiveConfig(kl_weight=config.kl_weight), config.train.steps)
    run.train(
        objective, window_batches(Joined(videos), ["frames"], 2, 1, config.train, run), config.train
    )
    return lam


def new_acwm(config: AcwmPretraining, lam: Lam, seed: int) -> Acwm:
    torch.manual_seed(seed)
    shape = lam.config.model_dump(include={"size", "latent_dim"})
    acwm = Acwm(SavedAcwmConfig(**config.model.model_dump(), **shape))
    if config.start_from_lam and acwm.decoder.layers and lam.decoder.layers:
        acwm.decoder.layers.start_from(lam.decoder.layers)
    return acwm


def train_acwm(acwm: Acwm, data: Joined, config: TrainConfig, run: Run) -> None:
    """Pretraining or Stage 2: on frames and the latents extracted from them."""
    batches = window_batches(data, ["frames", "latents"], acwm.config.frames + 1, 1, config, run)
    run.train(acwm.requires_grad_(), batches, config)


def adapt_acwm(acwm: Acwm, bridge: Bridge, data: Joined, config: TrainConfig, run: Run) -> None:
    """Stage 3: on the robot's frames, with latents from its commands through the frozen bridge."""
    acwm.config = acwm.config.model_copy(update={"latent_dropout": 0.0})
    training, validation = (
        ((frames, bridge(commands)) for frames, commands in batches)
        for batches in window_batches(
            data, ["frames", "commands"], acwm.config.frames + 1, 1, config, run
        )
    )
    run.train(acwm.requires_grad_(), (training, validation), config)
