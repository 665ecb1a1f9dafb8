"""The settings of the reasoner that runs programs."""

from pydantic import Field, NonNegativeFloat, PositiveInt

from worldloom.cjepa.parser_config import ParserConfig
from worldloom.pipeline.params import Section
from worldloom.training.config import TrainConfig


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
