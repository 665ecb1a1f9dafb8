"""The settings of PRM, of its training and of its test. None needs torch."""

from typing import Literal, Self

from pydantic import Field, PositiveInt

from worldloom.pipeline.params import Section
from worldloom.training.config import TrainConfig, TransformerConfig


class EncoderConfig(Section):
    # Of the stem, then of each of the four stages.
    channels: list[PositiveInt] = Field(min_length=5, max_length=5)
    stem_stride: PositiveInt


class PrmSettings(Section):
    """`prm.model` in params.yaml. The last two are the paper's ablations."""

    latent_dim: int = Field(ge=2)
    window: int = Field(ge=2)  # frames in a training sequence
    encoder: EncoderConfig
    transformer: TransformerConfig
    attention: Literal["action_query", "self"] = "action_query"
    stop_gradient: bool = True


class PrmConfig(PrmSettings):
    """With what the data decides: a frame's height and width, and the number of actions."""

    size: tuple[PositiveInt, PositiveInt]
    actions: PositiveInt


class Adaptation(Section):
    """Learning each unseen game from each number of `episodes`."""

    episodes: list[PositiveInt] = Field(min_length=1)
    train: TrainConfig


class Arm(Section):
    system: str = "prm"
    model: PrmSettings
    train: TrainConfig
    sequences_per_game: PositiveInt = 4  # that follow one another in a batch
    adapt: Adaptation | None = None

    def on_new_game(self) -> Self:
        """The arm with the schedule of its `adapt` block."""
        assert self.adapt
        return self.model_copy(update={"train": self.adapt.train})


class DecoderTraining(Section):
    channels: PositiveInt
    frames_per_game: PositiveInt
    train: TrainConfig


class OpenLoopConfig(Section):
    steps: int = Field(ge=5)
    starts: PositiveInt
