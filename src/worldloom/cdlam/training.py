"""Pretraining the LAM, extracting its latents, and training the ACWM at each stage."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from worldloom.cdlam.acwm import Acwm, SavedAcwmConfig
from worldloom.cdlam.bridge import Bridge
from worldloom.cdlam.config import AcwmPretraining, ObjectiveConfig
from worldloom.cdlam.lam import Lam, LamConfig, SavedLamConfig
from worldloom.cdlam.objective import LamObjective
from worldloom.params import Section
from worldloom.progress import Bar
from worldloom.store.parts import write_in_parts
from worldloom.store.sequences import Joined, SequenceStore, SequenceWriter
from worldloom.training.config import TrainConfig
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run
from worldloom.training.windows import window_batches

FRAMES_AT_ONCE = 256


class LamPretraining(Section):
    model: LamConfig
    kl_weight: float
    train: TrainConfig


def pretrain_lam(videos: SequenceStore, config: LamPretraining, run: Run) -> Lam:
    """Reconstruction alone, on every training video."""
    torch.manual_seed(run.seed)
    lam = Lam(SavedLamConfig(**config.model.model_dump(), size=videos.details["size"]))
    objective = LamObjective(lam, ObjectiveConfig(kl_weight=config.kl_weight), config.train.steps)
    run.train(
        objective, window_batches(Joined(videos), ["frames"], 2, 1, config.train, run), config.train
    )
    return lam


def extract_latents(lam: Lam, videos: SequenceStore, out: Path, hardware: Hardware) -> None:
    """Store latents (T, Z). Row t leads from frame t to t + 1; the last is a still pair's."""
    lam.to(hardware.torch_device())

    def write(writer: SequenceWriter, names: Sequence[str], bar: Bar) -> None:
        for name, frames in zip(names, videos.read_many(names, "frames"), strict=True):
            rows = np.minimum(np.arange(len(frames) + 1), len(frames) - 1)
            blocks = (
                frames[rows[t : t + FRAMES_AT_ONCE + 1]]
                for t in range(0, len(frames), FRAMES_AT_ONCE)
            )
            writer.add(
                {"name": name}, latents=(lam.encode(block).cpu().numpy() for block in blocks)
            )
            bar.update()

    with hardware.autocast():
        write_in_parts(out, "latents", videos.names(), write, "latent actions")
    lam.cpu()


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
