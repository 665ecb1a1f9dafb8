"""The jobs that `worldloom check` measures, and those of the encoders and the frozen models.

A job is a model with the shapes of its inputs. The trainers cannot give these: before their first
step they fit to what the videos show, such as moving objects, and refuse data that shows nothing.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from worldloom.cdlam.lam import BaseLam, SavedBaseLamConfig
from worldloom.data.sources.frames import frame_count, frame_rate
from worldloom.data.sources.recordings import Recording
from worldloom.data.sources.timelines import stride_for
from worldloom.encoders.config import (
    BackboneConfig,
    EncoderSettings,
    PatchSettings,
    SaviSettings,
    SlotLayout,
    VideoSaurSettings,
)
from worldloom.encoders.features import FRAMES_AT_ONCE, Dinov2, PatchFeatures, PatchFeaturesConfig
from worldloom.encoders.sam2.config import Sam2Settings
from worldloom.encoders.savi import Savi
from worldloom.encoders.videosaur import VideoSaur
from worldloom.evaluation.fdce.saliency import SIDE
from worldloom.evaluation.fdce.sam2 import Sam2
from worldloom.evaluation.fdce.sam2_config import Prompt, Sam2Config, SegmenterConfig
from worldloom.evaluation.fdce.segmenter import Segmenter
from worldloom.extensions.motion.config import MotionSettings
from worldloom.extensions.motion.encoder import KindNetwork
from worldloom.extensions.motion.mask_network import MaskNetwork
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.batching import at_once
from worldloom.training.config import TrainConfig
from worldloom.training.hardware import Hardware
from worldloom.training.pretrained import load_pretrained

SAMPLED_VIDEOS = 32
PROMPTS = 5  # that SAM 2 is given for a frame

Size = tuple[int, int]
Inference = tuple[nn.Module, Callable[[], Any], int]  # a model, a call of it, and the call's frames


@dataclass(frozen=True)
class MadeUp:
    """One argument of a `loss`, by the shape of a row. Its values are uniform below `high`."""

    shape: Sequence[int]
    dtype: torch.dtype = torch.float32
    high: int = 1

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def rows(self, count: int) -> Tensor:
        shape = (count, *self.shape)
        if self.dtype.is_floating_point:
            return (self.high * torch.rand(shape)).to(self.dtype)
        return torch.randint(self.high, shape).to(self.dtype)


def made_up_frames(*shape: int) -> MadeUp:
    return MadeUp((*shape, 3), torch.uint8, 256)


@dataclass(frozen=True)
class Training:
    """A model that is trained `runs` times. `make` can be pickled, to run in another process.

    It is built with new weights, whatever its `init`: they take the same time and memory.
    Its largest input is a window of stored data, if that data's count of `frames` is given.
    """

    name: str
    config: TrainConfig
    make: Callable[[], nn.Module]
    inputs: Sequence[MadeUp]
    runs: int = 1
    frames: int = 0

    @property
    def window(self) -> MadeUp:
        return max(self.inputs, key=lambda part: part.nbytes)

    @property
    def data_bytes(self) -> int:
        return self.frames and self.frames * self.window.nbytes // self.window.shape[0]

    def batch(self, rows: int) -> tuple[Tensor, ...]:
        return tuple(part.rows(rows) for part in self.inputs)


@dataclass(frozen=True)
class Extraction:
    """A frozen model that is run on so many `frames`."""

    name: str
    frames: int
    make: Callable[[Hardware], Inference]


@dataclass
class Workload:
    """`stores` has sizes in bytes, before compression. `notes` say what could not be described."""

    trainings: list[Training] = field(default_factory=list)
    extractions: list[Extraction] = field(default_factory=list)
    stores: dict[str, float] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class SourceSize:
    """A source's videos, and the frames that are kept of them all. It is found without decoding."""

    videos: int
    frames: int

    @classmethod
    def of_world(
        cls, videos: int, frames: int, fps: float = 1, max_fps: float | None = None
    ) -> "SourceSize":
        return cls(videos, round(videos * frames / stride_for(fps, max_fps)))

    @classmethod
    def of(cls, recordings: Iterable[Recording], max_fps: float | None = None) -> "SourceSize":
        """From the headers of an even sample. Unreadable ones are for `inspect` to name."""
        every = list(recordings)
        lengths = []
        for recording in every[:: max(1, len(every) // SAMPLED_VIDEOS)]:
            with suppress(WorldloomError):
                lengths.append(frame_count(recording) / stride_for(frame_rate(recording), max_fps))
        return cls(len(every), round(len(every) * np.mean(lengths or [0])))


# ---- Frozen models


def dinov2_inference(
    config: BackboneConfig | PatchFeaturesConfig, size: Size, hardware: Hardware
) -> Inference:
    """A checkpoint's features may describe a backbone that it holds, and that has no name."""
    device = hardware.torch_device()
    model = Dinov2(config) if isinstance(config, BackboneConfig) else PatchFeatures(config).backbone
    model.to(device)
    frames = made_up_frames(*size).rows(at_once(FRAMES_AT_ONCE, device)).to(device)
    return model, partial(model, frames), len(frames)


def sam_inference(config: Sam2Config, size: Size, hardware: Hardware) -> Inference:
    sam = Sam2(config, hardware)
    frame = made_up_frames(*size).rows(1)[0].numpy()
    prompts = [Prompt(points=((size[1] / 2, size[0] / 2),))] * PROMPTS

    def masks() -> None:
        with hardware.autocast():
            sam.decode(sam.embed(frame), prompts)

    return sam.model, masks, 1


def segmenter_inference(config: SegmenterConfig, size: Size, hardware: Hardware) -> Inference:
    segmenter = Segmenter(config, hardware)
    frame = made_up_frames(*size).rows(1)[0].numpy()
    motion = np.pad(np.ones((SIDE // 2,) * 2, np.float32), SIDE // 4)
    models = nn.ModuleList([segmenter.sam.model, segmenter.dino.model])
    return models, lambda: segmenter.see(frame).mover(motion), 1


def lam_inference(kind: type[BaseLam], config: SavedBaseLamConfig, hardware: Hardware) -> Inference:
    device = hardware.torch_device()
    lam = kind(config).eval().to(device)
    count = lam.pairs_at_once()
    return lam, partial(lam.encode, made_up_frames(*config.size).rows(count + 1)), count


# ---- Encoders


def _backbone_width(config: BackboneConfig) -> int:
    return int(load_pretrained("AutoConfig", config.model).hidden_size)


def sized(layout: SlotLayout, settings: EncoderSettings | None) -> SlotLayout:
    """Patches that are not projected are as wide as their backbone."""
    if layout.slot_dim is None and isinstance(settings, PatchSettings):
        return replace(layout, slot_dim=_backbone_width(settings.patches.backbone))
    return layout


def _motion_masks(name: str, settings: MotionSettings) -> Training:
    config = settings.masks
    crop = config.crop, config.crop
    make: Callable[[], nn.Module]
    if settings.poses:
        make = partial(KindNetwork, config.width, settings.model.num_slots)
        targets = [MadeUp(crop, torch.uint8, 2)]
    else:
        make = partial(MaskNetwork, config.width)
        targets = [MadeUp(crop, torch.int8, 2), MadeUp((*crop, 2))]
    return Training(f"{name}, masks", config.train, make, [made_up_frames(*crop), *targets])


def _add_encoder(
    work: Workload, name: str, settings: EncoderSettings, frames: int, size: Size
) -> None:
    def dinov2(config: BackboneConfig | PatchFeaturesConfig, count: int) -> Extraction:
        return Extraction(f"{name}, DINOv2", count, partial(dinov2_inference, config, size))

    if isinstance(settings, VideoSaurSettings):
        features, model = settings.features, settings.model
        grid = features.backbone.grid
        stored = None
        if init := settings.train.init:
            stored = PatchFeaturesConfig.model_validate(init.stored.config["features"])
        dim = stored.dim if stored else features.coherent_axes or _backbone_width(features.backbone)
        cached = features.videos * features.frames if settings.train.steps else 0
        clip = [MadeUp((model.clip_frames, grid**2, n), torch.half) for n in (dim, grid**2)]
        make = partial(VideoSaur, model, grid, dim)
        work.trainings.append(Training(name, settings.train, make, clip, frames=cached))
        work.extractions.append(dinov2(stored or features.backbone, cached + frames))
        work.stores[f"{name}, features"] = 2 * cached * grid**2 * (dim + grid**2)
        if isinstance(settings, MotionSettings):
            work.trainings.append(_motion_masks(name, settings))
    elif isinstance(settings, SaviSettings):
        savi = settings.savi
        clip = [made_up_frames(savi.clip_frames, savi.image_size, savi.image_size)]
        work.trainings.append(
            Training(name, settings.train, partial(Savi, savi), clip, frames=frames)
        )
    elif isinstance(settings, Sam2Settings):
        masks = partial(sam_inference, settings.sam2.sam, size)
        work.extractions.append(Extraction(f"{name}, SAM 2", frames, masks))
        work.extractions.append(dinov2(settings.sam2.backbone, frames))
    elif isinstance(settings, PatchSettings):
        work.extractions.append(dinov2(settings.patches.backbone, frames))
    elif ":" in settings.system:
        work.notes.append(f"{name} is yours, and its time is not foreseen")


def encoding_work(
    encoders: Mapping[str, EncoderSettings],
    layout_of: Callable[[str], SlotLayout],
    frames: int,
    size: Size,
) -> Workload:
    """Of storing so many frames of this size, and of training and running each encoder on them."""
    work = Workload(stores={"frames": 3 * frames * math.prod(size)})
    for name, settings in encoders.items():
        _add_encoder(work, f"encoder {name}", settings, frames, size)
        layout = sized(layout_of(name), settings)
        values = (layout.num_slots or 0) * (layout.slot_dim or 0)
        work.stores[f"encoder {name}, slots"] = 4 * frames * values
    return work
