"""Training the LAM and the ACWM on stores, at each of CD-LAM's stages."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from worldloom.cdlam.acwm import Acwm, AcwmConfig, SavedAcwmConfig
from worldloom.cdlam.bridge import Bridge
from worldloom.cdlam.lam import Lam, LamConfig, SavedLamConfig
from worldloom.cdlam.objective import LamObjective, ObjectiveConfig
from worldloom.cdlam.sampler import SamplerConfig, balanced_pairs
from worldloom.params import Section
from worldloom.progress import progress
from worldloom.store.sequences import Joined, SequenceStore, write_sequences
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Batch, Run, TrainConfig
from worldloom.training.windows import in_batches, pools, windows

SPLITS = ("train", "validation")
FRAMES_AT_ONCE = 256


class LamPretraining(Section):
    model: LamConfig
    kl_weight: float
    train: TrainConfig


class AcwmPretraining(Section):
    model: AcwmConfig
    start_from_lam: bool
    train: TrainConfig


class Debiasing(Section):
    objective: ObjectiveConfig
    sampler: SamplerConfig
    train: TrainConfig


def _windows(
    data: Joined, sequences: list[str], frames: int, config: TrainConfig, run: Run
) -> list[Iterator[Batch]]:
    """Training and validation batches, from the videos that have the last of the sequences."""
    found = []
    for split in SPLITS:
        rng = np.random.default_rng(run.seed)
        episodes = pools(
            data, data.having(sequences[-1], split), sequences, run.hardware.cache_mb, rng
        )
        found.append(in_batches(windows(episodes, frames, 1, rng), config.batch_size))
    return found


def pretrain_lam(videos: SequenceStore, config: LamPretraining, run: Run) -> Lam:
    """Reconstruction alone, on every training video."""
    torch.manual_seed(run.seed)
    lam = Lam(SavedLamConfig(**config.model.model_dump(), size=videos.details["size"]))
    objective = LamObjective(lam, ObjectiveConfig(kl_weight=config.kl_weight), config.train.steps)
    run.train(objective, _windows(Joined(videos), ["frames"], 2, config.train, run), config.train)
    return lam


def debias_lam(lam: Lam, data: Joined, config: Debiasing, run: Run) -> None:
    """Stage 1, on the frames that have masks. Arms with one seed see the same batches."""

    def batches(split: str) -> Iterator[Batch]:
        rng, size = np.random.default_rng(run.seed), config.train.batch_size
        sequences = ["frames", "masks", "primitives"]
        episodes = pools(data, data.having("masks", split), sequences, run.hardware.cache_mb, rng)
        return in_batches(balanced_pairs(episodes, config.sampler, size, rng), size)

    torch.manual_seed(run.seed)
    objective = LamObjective(lam.requires_grad_(), config.objective, config.train.steps)
    run.train(objective, map(batches, SPLITS), config.train)


def extract_latents(lam: Lam, videos: SequenceStore, out: Path, hardware: Hardware) -> None:
    """Store latents (T, Z). Row t leads from frame t to t + 1; the last is a still pair's."""
    lam.to(hardware.torch_device())
    names = videos.names()
    with write_sequences(out, "latents") as writer, hardware.autocast():
        pairs = zip(names, videos.read_many(names, "frames"), strict=True)
        for name, frames in progress(pairs, "latent actions", "video", len(names)):
            rows = np.minimum(np.arange(len(frames) + 1), len(frames) - 1)
            blocks = (
                frames[rows[t : t + FRAMES_AT_ONCE + 1]]
                for t in range(0, len(frames), FRAMES_AT_ONCE)
            )
            writer.add(
                {"name": name}, latents=(lam.encode(block).cpu().numpy() for block in blocks)
            )
    lam.cpu()


def new_acwm(config: AcwmPretraining, lam: Lam, seed: int) -> Acwm:
    torch.manual_seed(seed)
    shape = lam.config.model_dump(include={"size", "latent_dim"})
    acwm = Acwm(SavedAcwmConfig(**config.model.model_dump(), **shape))
    if config.start_from_lam and acwm.decoder.layers and lam.decoder.layers:
        acwm.decoder.layers.load_state_dict(lam.decoder.layers.state_dict())
    return acwm


def train_acwm(acwm: Acwm, data: Joined, config: TrainConfig, run: Run) -> None:
    """Pretraining or Stage 2: on frames and the latents extracted from them."""
    batches = _windows(data, ["frames", "latents"], acwm.config.frames + 1, config, run)
    run.train(acwm.requires_grad_(), batches, config)


def adapt_acwm(acwm: Acwm, bridge: Bridge, data: Joined, config: TrainConfig, run: Run) -> None:
    """Stage 3: on the robot's frames, with latents from its commands through the frozen bridge."""
    acwm.config = acwm.config.model_copy(update={"latent_dropout": 0.0})
    training, validation = (
        ((frames, bridge(commands)) for frames, commands in batches)
        for batches in _windows(data, ["frames", "commands"], acwm.config.frames + 1, config, run)
    )
    run.train(acwm.requires_grad_(), (training, validation), config)
