"""The work that the params of `cdlam` ask for."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from worldloom.cdlam.acwm import Acwm
from worldloom.cdlam.bridge import Bridge, SavedBridgeConfig
from worldloom.cdlam.config import AcwmConfig, Arm, ObjectiveConfig
from worldloom.cdlam.lam import PAIRS_AT_ONCE, Lam, SavedLamConfig
from worldloom.cdlam.loss import LamObjective
from worldloom.cdlam.training import acwm_config
from worldloom.data.sources.layouts import read_source
from worldloom.data.worlds.tabletop.dataset import COMMAND_DIM
from worldloom.evaluation.fdce.workload import sam_pass
from worldloom.recipes.cdlam.params import CdlamParams
from worldloom.recipes.cdlam.paths import WORLD
from worldloom.recipes.extents import of_recordings, of_world
from worldloom.training.config import TrainConfig
from worldloom.training.hardware import Hardware
from worldloom.training.workload import (
    Extent,
    Extraction,
    MadeUp,
    Training,
    Workload,
    made_up_frames,
)

PAIRS_ON_A_CPU = 4  # enough to time a LAM of the paper's size there


def _extent(params: CdlamParams, name: str) -> Extent:
    cdlam = params.cdlam
    path = Path(cdlam.sources[name])
    if path.parent != WORLD:
        recordings = read_source(path, cdlam.read.get(name))
        return of_recordings(recordings.values(), cdlam.decode.max_fps)
    count = cdlam.world.videos.model_dump().get(path.name, 0)
    return of_world(count, cdlam.world.frames, cdlam.world.fps, cdlam.decode.max_fps)


def _objective(lam: SavedLamConfig, config: ObjectiveConfig) -> nn.Module:
    return LamObjective(Lam(lam), config, 1)


def _lam_pass(
    config: SavedLamConfig, hardware: Hardware
) -> tuple[nn.Module, Callable[[], Any], int]:
    device = hardware.torch_device()
    lam = Lam(config).eval().to(device)
    small = device.type == "cpu" and math.prod(config.size) > 128**2
    count = PAIRS_ON_A_CPU if small else PAIRS_AT_ONCE
    return lam, partial(lam.encode, made_up_frames(*config.size).rows(count + 1)), count


def _keyframes(params: CdlamParams, videos: int, frames: int) -> int:
    masks = params.cdlam.masks
    masked = min(frames, videos * (masks.frames_per_video or frames))
    every = masked / masks.keyframe_every
    held_out = params.split.test * every  # which the budget does not limit
    return round(held_out + min(every - held_out, masks.budget or every))


def _arm_work(name: str, arm: Arm, lam: SavedLamConfig, own_pretraining: bool) -> list[Training]:
    labels = MadeUp(lam.size, torch.bool, 2), MadeUp((), torch.long, 3), MadeUp((), torch.long, 9)
    pair = [made_up_frames(2, *lam.size), *labels]
    bridge = SavedBridgeConfig(
        **arm.bridge.model.model_dump(), command_dim=COMMAND_DIM, latent_dim=lam.latent_dim
    )
    commands = [MadeUp((COMMAND_DIM,)), MadeUp((lam.latent_dim,))]
    adapting = arm.adapt.model_copy(update={"steps": arm.adapt.steps + sum(arm.curve)})
    stages = {"pretraining": arm.pretrain_acwm.train} if own_pretraining else {}
    if arm.true_commands:
        stages["Stage 3"] = adapting
        return [_acwm(f"{name}, {s}", arm.pretrain_acwm.model, t, lam) for s, t in stages.items()]
    stages |= {"Stage 2": arm.acwm, "Stage 3": adapting}
    return [
        Training(
            f"{name}, Stage 1", arm.lam.train, partial(_objective, lam, arm.lam.objective), pair
        ),
        *(_acwm(f"{name}, {s}", arm.pretrain_acwm.model, t, lam) for s, t in stages.items()),
        Training(f"{name}, bridge", arm.bridge.train, partial(Bridge, bridge), commands),
    ]


def _acwm(name: str, config: AcwmConfig, train: TrainConfig, lam: SavedLamConfig) -> Training:
    saved = acwm_config(config, lam)
    frames = saved.frames + 1
    inputs = [made_up_frames(frames, *saved.size), MadeUp((frames, saved.latent_dim))]
    return Training(name, train, partial(Acwm, saved), inputs)


def workload(params: CdlamParams) -> Workload:
    cdlam = params.cdlam
    extents = [_extent(params, name) for name in cdlam.sources]
    frames = sum(extent.frames for extent in extents)
    pretrain = cdlam.pretrain
    lam = SavedLamConfig(**pretrain.lam.model.model_dump(), size=cdlam.frame_size)
    plain = partial(_objective, lam, ObjectiveConfig(kl_weight=pretrain.lam.kl_weight))
    trainings = [
        Training("pretrained LAM", pretrain.lam.train, plain, [made_up_frames(2, *lam.size)]),
        _acwm("pretrained ACWM", pretrain.acwm.model, pretrain.acwm.train, lam),
    ]
    work = Workload()
    lams = 1
    for name, overrides in cdlam.arms.items():
        if isinstance(arm := params.arm(name), Arm):
            trainings += _arm_work(name, arm, lam, bool(overrides.get("pretrain_acwm")))
            lams += not arm.true_commands
        else:
            work.notes.append(f"{name} is trained elsewhere")
    work.trainings = [replace(training, runs=len(cdlam.seeds)) for training in trainings]
    keyframes = _keyframes(params, sum(extent.videos for extent in extents), frames)
    work.extractions = [
        Extraction("SAM 2", keyframes, partial(sam_pass, cdlam.masks.sam, cdlam.decode.size)),
        Extraction("latent actions", frames * lams * len(cdlam.seeds), partial(_lam_pass, lam)),
    ]
    work.stores = {
        "frames": 3 * frames * math.prod(cdlam.decode.size),
        "frames at the models' size": 3 * frames * math.prod(lam.size),
        "masks": keyframes * cdlam.masks.keyframe_every * math.prod(lam.size),
    }
    return work
