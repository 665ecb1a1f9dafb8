"""The settings of ALOE and its training."""

from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from worldloom.pipeline.params import Section
from worldloom.training.config import TrainConfig, TransformerConfig


class TrackConfig(Section):
    frames: PositiveInt  # in one token
    mirror: Literal["all", "horizontal", "none"]


class AloeConfig(Section):
    frames: PositiveInt
    stride: PositiveInt
    word_dim: PositiveInt
    head_dim: PositiveInt
    transformer: TransformerConfig
    normalise: bool
    factored_positions: bool
    # Not in the paper. They let a small model learn from a few hundred videos.
    tracks: TrackConfig | None = None
    word_gating: bool = False

    @model_validator(mode="after")
    def _stretches_fit(self) -> Self:
        if self.tracks and (self.frames % self.tracks.frames or self.frames < 3):
            raise ValueError("frames must be at least 3, and a multiple of tracks.frames")
        return self


class VqaConfig(Section):
    model: AloeConfig
    shuffle_slots: bool
    train: TrainConfig
