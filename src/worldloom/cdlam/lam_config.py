"""The settings of the latent action model."""

from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from worldloom.cdlam.config import DecoderConfig, VideoTraining
from worldloom.nn.config import TransformerConfig
from worldloom.pipeline.params import Section

FLOW_CELL = 4  # pixels a side


class LamConfig(Section):
    latent_dim: PositiveInt
    patch: int = Field(gt=0, multiple_of=FLOW_CELL)
    local_flow: bool
    encoder: TransformerConfig
    decoder: DecoderConfig
    holding: bool = False  # z's last value is then 1 for a grasp and -1 for a release

    @property
    def learned_dim(self) -> int:
        return self.latent_dim - self.holding

    @model_validator(mode="after")
    def _can_read_holding(self) -> Self:
        if self.holding and not (self.decoder.layers and self.learned_dim):
            raise ValueError("holding needs decoder.layers, and a latent_dim above 1")
        return self


class LamPretraining(Section):
    model: LamConfig
    kl_weight: float
    motion_prior: float = Field(default=0, ge=0, le=1)  # the share of the steps that it lasts
    train: VideoTraining


class AuditConfig(Section):
    pairs_per_video: PositiveInt
    shift_pixels: PositiveFloat
