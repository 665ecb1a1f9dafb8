"""The settings of the cloning test, apart so that checking params imports no torch."""

from pydantic import Field, NonNegativeInt

from worldloom.pipeline.params import Section
from worldloom.training.config import TrainConfig


class CloningConfig(Section):
    labelled_episodes: int = Field(ge=2)
    scenes: NonNegativeInt
    train: TrainConfig
