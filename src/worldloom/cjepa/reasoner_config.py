"""The settings of the reasoner that runs programs."""

from pydantic import NonNegativeFloat, PositiveInt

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
    probes: ProbeConfig
    parser: ParserConfig
