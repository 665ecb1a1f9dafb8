"""The work of each built-in encoder, for its settings and a source's frames of some size."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import nn

from worldloom.encoders.config import BackboneConfig, PatchSettings, SaviSettings, VideoSaurSettings
from worldloom.encoders.features import FRAMES_AT_ONCE, Dinov2
from worldloom.encoders.sam2.config import Sam2Settings
from worldloom.encoders.savi import Savi
from worldloom.encoders.videosaur import VideoSaur
from worldloom.evaluation.fdce.workload import sam_pass
from worldloom.training.batching import at_once
from worldloom.training.hardware import Hardware
from worldloom.training.pretrained import load_pretrained
from worldloom.training.workload import (
    Extent,
    Extraction,
    MadeUp,
    Training,
    Workload,
    made_up_frames,
)


def backbone_width(config: BackboneConfig) -> int:
    return int(load_pretrained("AutoConfig", config.model).hidden_size)


def _backbone_pass(
    config: BackboneConfig, size: tuple[int, int], hardware: Hardware
) -> tuple[nn.Module, Callable[[], Any], int]:
    device = hardware.torch_device()
    model = Dinov2(config).to(device)
    frames = made_up_frames(*size).rows(at_once(FRAMES_AT_ONCE, device)).to(device)
    return model, partial(model, frames), len(frames)


def _dinov2(name: str, config: BackboneConfig, size: tuple[int, int], frames: int) -> Extraction:
    return Extraction(f"{name}, DINOv2", frames, partial(_backbone_pass, config, size))


def videosaur_work(
    settings: VideoSaurSettings, name: str, data: Extent, size: tuple[int, int]
) -> Workload:
    features = settings.features
    grid = features.backbone.grid
    dim = features.coherent_axes or backbone_width(features.backbone)
    cached = features.videos * features.frames
    clip = [MadeUp((settings.model.clip_frames, grid**2, n), torch.half) for n in (dim, grid**2)]
    return Workload(
        [Training(name, settings.train, partial(VideoSaur, settings.model, grid, dim), clip)],
        [_dinov2(name, features.backbone, size, cached + data.frames)],
        {f"{name}, features": 2 * cached * grid**2 * (dim + grid**2)},
    )


def savi_work(settings: SaviSettings, name: str, data: Extent, size: tuple[int, int]) -> Workload:
    config = settings.savi
    clip = made_up_frames(config.clip_frames, config.image_size, config.image_size)
    return Workload([Training(name, settings.train, partial(Savi, config), [clip])])


def sam2_work(settings: Sam2Settings, name: str, data: Extent, size: tuple[int, int]) -> Workload:
    config = settings.sam2
    masks = Extraction(f"{name}, SAM 2", data.frames, partial(sam_pass, config.sam, size))
    return Workload(extractions=[masks, _dinov2(name, config.backbone, size, data.frames)])


def patches_work(
    settings: PatchSettings, name: str, data: Extent, size: tuple[int, int]
) -> Workload:
    return Workload(extractions=[_dinov2(name, settings.patches.backbone, size, data.frames)])
