"""What the `cdlam` recipe would train, extract and store, from its params."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import torch
from torch import nn

from worldloom.cdlam.bridge import Bridge, SavedBridgeConfig
from worldloom.cdlam.config import AcwmPretraining, LamPretraining
from worldloom.cdlam.debiasing import Stage1Objective
from worldloom.cdlam.debiasing_config import ObjectiveConfig
from worldloom.cdlam.lam import BaseLam, SavedBaseLamConfig
from worldloom.data.sources.layouts import read_source
from worldloom.data.worlds.tabletop.dataset import COMMAND_DIM
from worldloom.encoders.config import BackboneConfig
from worldloom.evaluation.latent_actions import cloning
from worldloom.extensions.fixed_lams.config import FeaturesConfig, FlowConfig
from worldloom.pipeline.systems import system_named
from worldloom.recipes.cdlam import paths as cdlam_paths
from worldloom.recipes.cdlam.arms import Arm
from worldloom.recipes.cdlam.params import CdlamParams
from worldloom.recipes.checking.jobs import (
    Extraction,
    MadeUp,
    SourceSize,
    Training,
    Workload,
    dinov2_inference,
    lam_inference,
    made_up_frames,
    segmenter_inference,
)
from worldloom.training.config import TrainConfig


def _cdlam_size(params: CdlamParams, name: str) -> SourceSize:
    cdlam = params.cdlam
    path = Path(cdlam.sources[name])
    if path.parent != cdlam_paths.WORLD:
        recordings = read_source(path, cdlam.read.get(name))
        return SourceSize.of(recordings.values(), cdlam.decode.max_fps)
    count = cdlam.world.videos.model_dump().get(path.name, 0)
    return SourceSize.of_world(count, cdlam.world.frames, cdlam.world.fps, cdlam.decode.max_fps)


def _keyframes(params: CdlamParams, videos: int, frames: int) -> int:
    masks = params.cdlam.masks
    masked = min(frames, videos * (masks.frames_per_video or frames))
    every = masked / masks.keyframe_every
    held_out = params.split.test * every  # which the budget does not limit
    return round(held_out + min(every - held_out, masks.budget or every))


DINO_BLOCKS = 12  # of the small and the base model


def _stage_1(kind: type[BaseLam], lam: SavedBaseLamConfig, config: ObjectiveConfig) -> nn.Module:
    return Stage1Objective(kind(lam), config, 1)


def _acwm(
    name: str, config: AcwmPretraining, train: TrainConfig, lam: SavedBaseLamConfig
) -> Training:
    (kind,) = system_named("cdlam.pretrain.acwm", config.system).models()
    frames = config.model.frames + 1
    inputs = [made_up_frames(frames, *lam.size), MadeUp((frames, lam.latent_dim))]
    inputs += [MadeUp((frames, lam.size[0] // 4, lam.size[1] // 4, 2)) for _ in kind.also_reads]
    return Training(name, train, partial(kind.for_lam, config.model, lam), inputs)


def _lam(config: LamPretraining, size: tuple[int, int]) -> tuple[type[BaseLam], SavedBaseLamConfig]:
    (kind,) = system_named("cdlam.pretrain.lam", config.system).models()
    return kind, kind.config_type(**config.model.model_dump(), size=size)


def _lam_pretraining(name: str, config: LamPretraining, size: tuple[int, int]) -> Training:
    make = partial(system_named("cdlam.pretrain.lam", config.system).make, config, {"size": size})
    return Training(name, config.train, make, [made_up_frames(2, *size)])


def _cdlam_arm(name: str, arm: Arm, params: CdlamParams) -> Iterator[Training]:
    """A LAM that is not trained here is taken to give latents as wide as the shared one's."""
    cdlam, trained = params.cdlam, params.lam_of(arm)
    kind, lam = _lam(trained or cdlam.pretrain.lam, cdlam.frame_size)
    stages = (
        {"pretraining": arm.pretrain_acwm.train} if cdlam.arms[name].get("pretrain_acwm") else {}
    )
    if trained and not arm.true_commands:
        if arm.own_lam:
            yield _lam_pretraining(f"{name}, pretrained LAM", trained, lam.size)
        labels = MadeUp((), torch.long, 3), MadeUp((), torch.long, 9)  # primitives and episodes
        pair = [made_up_frames(2, *lam.size), MadeUp(lam.size, torch.bool, 2), *labels]
        objective = partial(_stage_1, kind, lam, arm.lam.objective)
        yield Training(f"{name}, Stage 1", arm.lam.train, objective, pair)
    if not arm.true_commands:
        bridge = SavedBridgeConfig(
            **arm.bridge.model.model_dump(), command_dim=COMMAND_DIM, latent_dim=lam.latent_dim
        )
        commands = [MadeUp((COMMAND_DIM,)), MadeUp((lam.latent_dim,))]
        yield Training(f"{name}, bridge", arm.bridge.train, partial(Bridge, bridge), commands)
        stages["Stage 2"] = arm.acwm
    stages["Stage 3"] = arm.adapt.model_copy(update={"steps": arm.adapt.steps + sum(arm.curve)})
    for stage, train in stages.items():
        yield _acwm(f"{name}, {stage}", arm.pretrain_acwm, train, lam)


def cdlam_work(params: CdlamParams) -> Workload:
    cdlam = params.cdlam
    sizes = [_cdlam_size(params, name) for name in cdlam.sources]
    frames = sum(size.frames for size in sizes)
    pretrain = cdlam.pretrain
    kind, lam = _lam(pretrain.lam, cdlam.frame_size)
    trainings = [
        _lam_pretraining("pretrained LAM", pretrain.lam, lam.size),
        _acwm("pretrained ACWM", pretrain.acwm, pretrain.acwm.train, lam),
    ]
    work = Workload()
    lams = 1
    for name in cdlam.arms:
        if isinstance(arm := params.arm(name), Arm):
            trainings += _cdlam_arm(name, arm, params)
            if params.lam_of(arm):
                lams += not arm.true_commands
            elif isinstance(own := arm.own_lam, FeaturesConfig):
                backbone = BackboneConfig(
                    model=own.model, image_size=own.image_size, blocks=DINO_BLOCKS
                )
                features = partial(dinov2_inference, backbone, cdlam.decode.size)
                work.extractions.append(
                    Extraction(f"{name}, DINOv2", frames * len(cdlam.seeds), features)
                )
            elif not isinstance(own, FlowConfig):  # which takes little
                work.notes.append(f"the time for the latents of {name} is not foreseen")
        else:
            work.notes.append(f"{name} is trained elsewhere")
    work.trainings = [
        replace(job, runs=len(cdlam.seeds), frames=frames * (job.window.dtype == torch.uint8))
        for job in trainings
    ]
    if cdlam.cloning and cdlam.cloning.scenes:
        rows = [made_up_frames(2, cloning.SIDE, cloning.SIDE), MadeUp((COMMAND_DIM,))]
        policy = Training("cloned policy", cdlam.cloning.train, cloning.Policy, rows)
        work.trainings.append(replace(policy, runs=(len(cdlam.arms) + 1) * len(cdlam.seeds)))
    keyframes = _keyframes(params, sum(size.videos for size in sizes), frames)
    work.extractions += [
        Extraction(
            "masks", keyframes, partial(segmenter_inference, cdlam.masks, cdlam.decode.size)
        ),
        Extraction(
            "latent actions", frames * lams * len(cdlam.seeds), partial(lam_inference, kind, lam)
        ),
    ]
    work.stores = {
        "frames": 3 * frames * math.prod(cdlam.decode.size),
        "frames at the models' size": 3 * frames * math.prod(lam.size),
        "masks": keyframes * cdlam.masks.keyframe_every * math.prod(lam.size),
    }
    return work
