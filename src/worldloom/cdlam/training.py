"""Pretraining the LAM, and training the ACWM at each stage."""

import torch
from torch import Tensor, nn

from worldloom.cdlam.acwm import Acwm, SavedAcwmConfig
from worldloom.cdlam.bridge import Bridge
from worldloom.cdlam.config import AcwmPretraining, ObjectiveConfig
from worldloom.cdlam.lam import Lam, LamPretraining, SavedLamConfig
from worldloom.cdlam.objective import LamObjective
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.config import TrainConfig
from worldloom.training.loop import Run
from worldloom.training.windows import split_windows


def pretrain_lam(videos: SequenceStore, config: LamPretraining, run: Run) -> Lam:
    """Reconstruction alone, on every training video."""
    torch.manual_seed(run.seed)
    lam = Lam(SavedLamConfig(**config.model.model_dump(), size=videos.details["size"]))
    objective = LamObjective(lam, ObjectiveConfig(kl_weight=config.kl_weight), config.train.steps)
    pairs = split_windows(Joined(videos), ["frames"], 2, 1, run.hardware.cache_mb)
    run.train(objective, pairs, config.train)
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
    frames = acwm.config.frames + 1
    windows = split_windows(data, ["frames", "latents"], frames, 1, run.hardware.cache_mb)
    run.train(acwm.requires_grad_(), windows, config)


class _ThroughBridge(nn.Module):
    def __init__(self, acwm: Acwm, bridge: Bridge) -> None:
        super().__init__()
        self.acwm = acwm.requires_grad_()
        self.bridge = bridge

    def loss(self, frames: Tensor, commands: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.autocast(frames.device.type, enabled=False):
            latents = self.bridge(commands)
        return self.acwm.loss(frames, latents)


def adapt_acwm(acwm: Acwm, bridge: Bridge, data: Joined, config: TrainConfig, run: Run) -> None:
    """Stage 3: on the robot's frames, with latents from its commands through the frozen bridge."""
    acwm.config = acwm.config.model_copy(update={"latent_dropout": 0.0})
    frames = acwm.config.frames + 1
    windows = split_windows(data, ["frames", "commands"], frames, 1, run.hardware.cache_mb)
    run.train(_ThroughBridge(acwm, bridge), windows, config)
