"""Pretraining the LAM, and training the ACWM at each stage."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from worldloom.cdlam.acwm import BaseAcwm
from worldloom.cdlam.config import VideoTraining
from worldloom.cdlam.lam import BaseLam, Frames, PretrainingObjective
from worldloom.data.sources.timelines import rates_differ
from worldloom.data.store.sequences import Joined, SequenceStore, evenly_spread, spread_steps
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.fine_tuning import start_from
from worldloom.training.init import Checkpoint
from worldloom.training.loop import Run
from worldloom.training.pixels import to_pixels
from worldloom.training.windows import Episodes, Windows

# What is fitted in closed form reads this many training videos at most, and pairs of each.
FITTING_VIDEOS, FITTING_PAIRS = 256, 8


def moving_windows(
    data: Joined, sequences: Sequence[str], frames: int, share: float
) -> list[Windows]:
    """For training, and for validation. A `share` of each batch is sampled by its motion.

    Only videos that have the second of the `sequences` take part.
    """
    splits = []
    for split in ("train", "validation"):
        episodes = Episodes(data, data.having(sequences[:2][-1], split), sequences)
        splits.append(Windows(episodes, sequences, frames))
        splits[-1].favour(share, data.read_many(episodes.names, "motion"), slice(-1))
    return splits


def fitting_rows(data: Joined, sequence: str, having: str) -> np.ndarray:
    """The rows of a sequence, from evenly spread training videos among those `having` another."""
    names = data.having(having, "train")
    return np.concatenate(list(data.read_many(evenly_spread(names, FITTING_VIDEOS), sequence)))


def spread_pairs(data: Joined) -> Iterator[tuple[Tensor, Tensor]]:
    """For evenly spread training videos, the pixels before and after evenly spread steps."""
    names = data.having("frames", "train")
    for name in evenly_spread(names, FITTING_VIDEOS):
        frames = data.sequence(name, "frames")
        starts = spread_steps(len(frames), FITTING_PAIRS)
        first, second = (to_pixels(torch.from_numpy(frames[at])) for at in (starts, starts + 1))
        yield first, second


def about_videos(videos: SequenceStore) -> dict[str, Any]:
    """What a LAM's config keeps of the videos that it is trained on."""
    cameras = {name for own in videos.details.get("cameras", {}).values() for name in own}
    known = videos.details.keys() & Frames.model_fields
    return {key: videos.details[key] for key in known} | {"cameras": sorted(cameras)}


def require_rate(init: Checkpoint, fps: float | None) -> None:
    """A latent is a step from one frame to the next, so at another rate it has another scale."""
    if rates_differ(fps, theirs := init.stored.config.get("fps")):
        misfit = init.misfit("the videos' frame rate", fps, theirs)
        raise WorldloomError(
            f"{misfit}. Use videos at that rate, or thin faster ones with cdlam.decode.max_fps."
        )


def begin_training(model: BaseLam | BaseAcwm, videos: SequenceStore, config: VideoTraining) -> None:
    """Load any `init`. The model then states these videos' rate and cameras if it is to learn from
    them, and else those of the videos that its weights came from."""
    about = about_videos(videos)
    if config.init:
        require_rate(config.init, about.get("fps"))
        start_from(config, model)
    settings = model.config.model_dump()
    if source := about if config.steps else config.init and config.init.stored.config:
        known = {"fps": source.get("fps"), "cameras": source.get("cameras", ())}
        model.config = model.config_type(
            **{key: known.get(key, own) for key, own in settings.items()}
        )


def pretrain_lam(objective: PretrainingObjective, data: Joined, run: Run) -> BaseLam:
    """Reconstruction alone, on every training video."""
    config = objective.config.train
    begin_training(objective.lam, data.stores[0], config)
    pairs = moving_windows(data, ["frames"], 2, config.by_motion)
    run.train(objective, pairs, config)
    if config.steps:
        objective.to(run.hardware.torch_device()).finish(first for first, _ in spread_pairs(data))
    return objective.lam.cpu()


def train_acwm(acwm: BaseAcwm, data: Joined, config: VideoTraining, run: Run) -> None:
    """Pretraining or Stage 2: on frames and the latents extracted from them."""
    begin_training(acwm, data.stores[0], config)
    windows = moving_windows(
        data, ["frames", "latents", *acwm.also_reads], acwm.config.frames + 1, config.by_motion
    )
    run.train(acwm.requires_grad_(), windows, config)


class _ThroughBridge(nn.Module):
    def __init__(self, acwm: BaseAcwm, bridge: nn.Module) -> None:
        super().__init__()
        self.acwm = acwm.requires_grad_()
        self.bridge = bridge

    def loss(
        self, frames: Tensor, commands: Tensor, *more: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.autocast(frames.device.type, enabled=False):
            latents = self.bridge(commands)
        return self.acwm.loss(frames, latents, *more)


def adapt_acwm(
    acwm: BaseAcwm, bridge: nn.Module, data: Joined, config: VideoTraining, run: Run
) -> None:
    """Stage 3: on the robot's frames, with latents from its commands through the frozen bridge."""
    begin_training(acwm, data.stores[0], config)
    acwm.config = acwm.config.model_copy(update={"latent_dropout": 0.0})
    windows = moving_windows(
        data, ["frames", "commands", *acwm.also_reads], acwm.config.frames + 1, config.by_motion
    )
    run.train(_ThroughBridge(acwm, bridge), windows, config)
