"""The settings of question answering, by ALOE or by programs."""

from typing import Literal, Self

from pydantic import PositiveInt, model_validator

from worldloom.cjepa.reasoner_config import ProgramsConfig
from worldloom.nn.config import TransformerConfig
from worldloom.pipeline.params import Section
from worldloom.training.config import TrainConfig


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
    programs: ProgramsConfig | None = None  # where set, that reasoner answers in ALOE's place
