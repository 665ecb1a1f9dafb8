"""Pretraining the LAM, and training the ACWM at each stage."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from worldloom.cdlam.acwm import Acwm, SavedAcwmConfig
from worldloom.cdlam.config import (
    AcwmConfig,
    AcwmPretraining,
    LamPretraining,
    ObjectiveConfig,
    VideoTraining,
)
from worldloom.cdlam.lam import Lam, SavedLamConfig
from worldloom.cdlam.loss import LamObjective
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.training.loop import Run
from worldloom.training.pixels import to_pixels
from worldloom.training.sampling import step_rng
from worldloom.training.windows import Episodes, Windows, split_episodes

Model = TypeVar("Model", Lam, Acwm)
# What is fitted in closed form reads this many training videos at most, and pairs of each.
FITTING_VIDEOS, FITTING_PAIRS = 256, 8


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


def trainable(model: Model) -> Model:
    model.requires_grad_()
    if model.holding:
        model.holding.requires_grad_(False)
    return model


def spread_pairs(data: Joined) -> Iterator[tuple[Tensor, Tensor]]:
    """For evenly spread training videos, the pixels before and after evenly spread steps."""
    names = data.having("frames", "train")
    for name in names[:: -(-len(names) // FITTING_VIDEOS)]:
        frames = data.sequence(name, "frames")
        starts = np.unique(np.linspace(0, len(frames) - 2, FITTING_PAIRS).astype(int))
        first, second = (to_pixels(torch.from_numpy(frames[at])) for at in (starts, starts + 1))
        yield first, second


def pretrain_lam(videos: SequenceStore, config: LamPretraining, run: Run) -> Lam:
    """Reconstruction alone, on every training video."""
    torch.manual_seed(run.seed)
    shape = {key: videos.details[key] for key in ("size", "fps")}
    cameras = {name for own in videos.details.get("cameras", {}).values() for name in own}
    lam = Lam(SavedLamConfig(**config.model.model_dump(), **shape, cameras=tuple(sorted(cameras))))
    plain = ObjectiveConfig(kl_weight=config.kl_weight)
    objective = LamObjective(lam, plain, config.train.steps, config.motion_prior)
    data = Joined(videos)
    pairs = moving_windows(data, ["frames"], 2, config.train.by_motion, run.hardware.cache_mb)
    run.train(objective, pairs, config.train)
    if lam.holding and lam.decoder.layers:
        lam.to(run.hardware.torch_device())
        lam.holding.fit(lam.decoder.layers, (first for first, _ in spread_pairs(data)))
    return lam.cpu()


def acwm_config(config: AcwmConfig, lam: SavedLamConfig) -> SavedAcwmConfig:
    shape = lam.model_dump(include={"size", "latent_dim", "fps"})
    holding = lam.decoder.layers if lam.holding else None
    return SavedAcwmConfig(**config.model_dump(), **shape, holding=holding)


def new_acwm(config: AcwmPretraining, lam: Lam, seed: int) -> Acwm:
    torch.manual_seed(seed)
    acwm = Acwm(acwm_config(config.model, lam.config))
    if config.start_from_lam and acwm.decoder.layers and lam.decoder.layers:
        acwm.decoder.layers.start_from(lam.decoder.layers)
    if acwm.holding and lam.holding:
        acwm.holding.load_state_dict(lam.holding.state_dict())
    return acwm


def with_latent_dim(acwm: Acwm, width: int) -> Acwm:
    """A copy for latents of another width. Its weights that read them start at zero."""
    copy = Acwm(acwm.config.model_copy(update={"latent_dim": width}))
    weights = acwm.state_dict()
    copy.load_state_dict({
        name: weights[name] if weights[name].shape == own.shape else torch.zeros_like(own)
        for name, own in copy.state_dict().items()
    })  # fmt: skip
    return copy


def train_acwm(acwm: Acwm, data: Joined, config: VideoTraining, run: Run) -> None:
    """Pretraining or Stage 2: on frames and the latents extracted from them."""
    windows = moving_windows(
        data, ["frames", "latents"], acwm.config.frames + 1, config.by_motion, run.hardware.cache_mb
    )
    run.train(trainable(acwm), windows, config)


class _ThroughBridge(nn.Module):
    def __init__(self, acwm: Acwm, bridge: nn.Module) -> None:
        super().__init__()
        self.acwm = trainable(acwm)
        self.bridge = bridge

    def loss(self, frames: Tensor, commands: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.autocast(frames.device.type, enabled=False):
            latents = self.bridge(commands)
        return self.acwm.loss(frames, latents)


def adapt_acwm(
    acwm: Acwm, bridge: nn.Module, data: Joined, config: VideoTraining, run: Run
) -> None:
    """Stage 3: on the robot's frames, with latents from its commands through the frozen bridge."""
    acwm.config = acwm.config.model_copy(update={"latent_dropout": 0.0})
    windows = moving_windows(
        data,
        ["frames", "commands"],
        acwm.config.frames + 1,
        config.by_motion,
        run.hardware.cache_mb,
    )
    run.train(_ThroughBridge(acwm, bridge), windows, config)
