"""SAVi's block of params."""

import math
from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from worldloom.pipeline.params import Section
from worldloom.slots.layout import EncoderSettings, SlotLayout
from worldloom.training.config import TrainConfig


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
