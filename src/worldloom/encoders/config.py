"""Each encoder's block of params, and the layout of the slots that it will give."""

import math
from dataclasses import dataclass
from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from worldloom.data.programs.scene import ATTRIBUTES
from worldloom.data.store.sequences import SequenceStore
from worldloom.encoders.geometry import GEOMETRY
from worldloom.pipeline.params import Name, Section
from worldloom.training.config import TrainConfig

PATCH = 14  # pixels a side, in DINOv2
HEADS = 4  # in VideoSAUR's blocks
# The centre's x and y, the long axis's x and y, the size, then red, green and blue.
COLOUR_SLOT_DIM = 8


@dataclass(frozen=True)
class SlotLayout:
    """A size is None while it cannot be known. Patches are `by_place`, and are never matched."""

    num_slots: int | None
    slot_dim: int | None
    has_geometry: bool = False
    by_place: bool = False

    @classmethod
    def of(cls, slots: SequenceStore) -> "SlotLayout":
        shape = slots.sequence(slots.names()[0], "slots").shape if slots.records else [None] * 3
        flags = (bool(slots.details.get(key)) for key in ("geometry", "by_place"))
        return cls(shape[1], shape[2], *flags)


class EncoderSettings(Section):
    """An encoder's block of params."""

    system: str = ""
    variant: Name | None = None  # of a task, whose frames it sees in the place of the source's

    @property
    def clip_span(self) -> int:
        """Video frames from the first to the last of a training clip."""
        return 1

    def layout(self, size: tuple[int, int]) -> SlotLayout:
        """Of its slots, for frames of this size."""
        raise NotImplementedError


class BackboneConfig(Section):
    model: str
    image_size: int = Field(gt=0, multiple_of=PATCH)
    blocks: PositiveInt

    @property
    def grid(self) -> int:
        return self.image_size // PATCH


class FeatureConfig(Section):
    backbone: BackboneConfig
    coherent_axes: PositiveInt | None
    affinity: Literal["keys", "features"]
    videos: PositiveInt
    frames: PositiveInt
    frameskip: PositiveInt
    flip: bool


class AnnotatedConfig(Section):
    num_slots: int = Field(ge=2)


class AnnotatedSettings(EncoderSettings):
    features: None = None
    annotations: AnnotatedConfig

    def layout(self, size: tuple[int, int]) -> SlotLayout:
        slot_dim = GEOMETRY + sum(map(len, ATTRIBUTES.values()))
        return SlotLayout(self.annotations.num_slots, slot_dim, has_geometry=True)


class ColourSlotsConfig(Section):
    num_slots: int = Field(ge=2, le=12)
    axis_scale: PositiveFloat
    scenery_share: float = Field(gt=0, le=1)


class ColourSettings(EncoderSettings):
    colours: ColourSlotsConfig

    def layout(self, size: tuple[int, int]) -> SlotLayout:
        return SlotLayout(self.colours.num_slots, COLOUR_SLOT_DIM)


class PatchTokensConfig(Section):
    backbone: BackboneConfig
    axes: PositiveInt | None


class PatchSettings(EncoderSettings):
    patches: PatchTokensConfig

    def layout(self, size: tuple[int, int]) -> SlotLayout:
        return SlotLayout(self.patches.backbone.grid**2, self.patches.axes, by_place=True)


class SaviConfig(Section):
    num_slots: int = Field(ge=2, le=255)
    slot_dim: int = Field(gt=0, multiple_of=2)
    image_size: PositiveInt
    clip_frames: PositiveInt
    iterations: PositiveInt
    channels: PositiveInt
    encoder_kernels: list[PositiveInt] = Field(min_length=1)
    encoder_stride: PositiveInt
    decoder_kernel: PositiveInt
    decoder_strides: list[PositiveInt]
    kl_weight: NonNegativeFloat
    clustering_start: bool

    @model_validator(mode="after")
    def _sizes_fit(self) -> Self:
        if (
            self.image_size % math.prod(self.decoder_strides)
            or self.image_size % self.encoder_stride
        ):
            raise ValueError("image_size must be a multiple of the encoder's and decoder's strides")
        if not all(kernel % 2 for kernel in (*self.encoder_kernels, self.decoder_kernel)):
            raise ValueError("kernels must be odd")
        return self


class SaviSettings(EncoderSettings):
    features: None = None  # it reads pixels
    savi: SaviConfig
    train: TrainConfig

    @property
    def clip_span(self) -> int:
        return self.savi.clip_frames

    def layout(self, size: tuple[int, int]) -> SlotLayout:
        return SlotLayout(self.savi.num_slots, self.savi.slot_dim)


class DuplicateConfig(Section):
    similarity: float = Field(gt=0, lt=1)
    distance: PositiveFloat  # in frame widths


class VideoSaurConfig(Section):
    num_slots: int = Field(ge=2, le=255)
    slot_dim: int = Field(gt=0, multiple_of=HEADS)
    clip_frames: int = Field(ge=2)
    first_iterations: PositiveInt
    iterations: PositiveInt
    mixer_blocks: NonNegativeInt
    decoder_widths: list[PositiveInt]
    similarity_weight: NonNegativeFloat
    temperature: PositiveFloat
    clustering_start: bool
    drop_duplicates: DuplicateConfig | None
    relink_cosine: float | None = Field(gt=-1, lt=1)


class VideoSaurSettings(EncoderSettings):
    features: FeatureConfig
    model: VideoSaurConfig
    train: TrainConfig

    @model_validator(mode="after")
    def _clips_fit(self) -> Self:
        if self.model.clip_frames > self.features.frames:
            raise ValueError("model.clip_frames is above features.frames")
        return self

    @property
    def clip_span(self) -> int:
        return (self.model.clip_frames - 1) * self.features.frameskip + 1

    def layout(self, size: tuple[int, int]) -> SlotLayout:
        return SlotLayout(self.model.num_slots, self.model.slot_dim)
