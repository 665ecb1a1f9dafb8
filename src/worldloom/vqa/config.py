"""The settings of question answering, by ALOE or by programs."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveInt, model_validator

from worldloom.pipeline.params import Section
from worldloom.training.config import TrainConfig, TransformerConfig


class ParserConfig(Section):
    transformer: TransformerConfig
    word_dropout: float = Field(default=0.05, ge=0, lt=1)  # teaches it to read past unknown words
    train: TrainConfig


class SavedParserConfig(ParserConfig):
    """With the vocabularies of the training questions."""

    words: list[str]
    max_words: int
    question_sketches: list[str]
    choice_sketches: list[str]


class ProbeConfig(Section):
    width: PositiveInt
    train: TrainConfig


class ProgramsConfig(Section):
    horizon: PositiveInt  # frames imagined after a video's end
    moving_speed: NonNegativeFloat  # in the annotations' units a second
    videos: PositiveInt  # at most, whose annotations the probes are fitted on
    # Diverting an object needlessly costs little, and missing a collision costs the answer.
    diverting_chance: float = Field(default=0.1, ge=0, le=1)
    probes: ProbeConfig
    parser: ParserConfig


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
