"""The settings of Stage 1. They stand apart, so that adding one reruns no pretraining."""

from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from worldloom.cdlam.config import VideoTraining
from worldloom.pipeline.params import Section


class ContrastSchedule(Section):
    """The contrast's weight is 0 until `starts`, rises until `peaks`, and falls along a cosine.

    Those two are shares of the steps, and `final_share` is a share of the peak weight.
    """

    starts: float = Field(default=0.15, ge=0, lt=1)
    peaks: float = Field(default=0.4, ge=0, lt=1)
    final_share: float = Field(default=0.25, ge=0, le=1)

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.starts > self.peaks:
            raise ValueError("starts is above peaks")
        return self


class ObjectiveConfig(Section):
    """The defaults are the baseline's: plain reconstruction and KL."""

    kl_weight: NonNegativeFloat
    reconstruction: Literal["plain", "weighted", "regions"] = "plain"
    foreground_weight: PositiveFloat = 5
    background_weight: PositiveFloat = 1
    band: NonNegativeInt = 0
    contrast_weight: NonNegativeFloat = 0
    contrast: Literal["pairs", "balanced"] = "pairs"
    contrast_schedule: ContrastSchedule = ContrastSchedule()
    projection_width: PositiveInt = 128  # of the head that the contrast reads
    free_bits: NonNegativeFloat = 0
    zero_weight: NonNegativeFloat = 0
    zero_margin: NonNegativeFloat = 0.05
    pairs_per_still_pair: PositiveInt = 4
    scale_momentum: float = Field(default=0.95, ge=0, lt=1)  # of the latents' running length


class SamplerConfig(Section):
    labelled_share: float = Field(ge=0, le=1)
    videos_per_verb: int = Field(ge=2)
    pairs_per_video: PositiveInt


class Debiasing(Section):
    objective: ObjectiveConfig
    sampler: SamplerConfig
    data_share: float = Field(gt=0, le=1)
    clusters: int | None = Field(ge=2, le=127)
    train: VideoTraining
