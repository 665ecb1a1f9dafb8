"""The settings of PRM, of its training and of its test. None needs torch."""

from typing import Any, ClassVar, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from worldloom.pipeline.params import Section
from worldloom.planning.config import CemConfig
from worldloom.training.config import TrainConfig, TransformerConfig
from worldloom.training.init import Start, Trained


class EncoderConfig(Section):
    # Of the stem, then of each of the four stages.
    channels: list[PositiveInt] = Field(min_length=5, max_length=5)
    stem_stride: PositiveInt


class PrmSettings(Section):
    """`prm.model` in params.yaml. `attention` and `stop_gradient` have the paper's ablations."""

    latent_dim: int = Field(ge=2)
    window: int = Field(ge=2)  # frames in a training sequence
    encoder: EncoderConfig
    transformer: TransformerConfig
    attention: Literal["action_query", "self"] = "action_query"
    stop_gradient: bool = True
    open_loop: bool = False  # predict every step of a sequence from its first frame

    may_differ: ClassVar[tuple[str, ...]] = ("stop_gradient", "open_loop")


class PrmConfig(PrmSettings):
    """With what the data decides: a frame's height and width, and the number of actions."""

    size: tuple[PositiveInt, PositiveInt]
    actions: PositiveInt


class Adaptation(Section):
    """Learning each unseen game from each number of `episodes`.

    An `init` is the pretrained model, in the place of the arm's own. The fresh one stays fresh.
    """

    episodes: list[PositiveInt] = Field(min_length=1)
    train: TrainConfig

    @model_validator(mode="after")
    def _learns(self) -> Self:
        if not self.train.steps:
            raise ValueError(
                "train.steps is 0, which leaves the fresh model untrained. With any other number, "
                "the pretrained one is also scored as it is."
            )
        return self


class Arm(Trained):
    system: str = "prm"
    model: PrmSettings
    train: TrainConfig
    sequences_per_game: PositiveInt = 4  # that follow one another in a batch
    adapt: Adaptation | None = None

    starts = tuple(Start(("prm",), {"model": ""}, key) for key in ("train", "adapt.train"))

    def on_new_game(self) -> Self:
        """The arm with the schedule of its `adapt` block."""
        assert self.adapt
        schedule = self.adapt.train.model_copy(update={"init": None})
        return self.model_copy(update={"train": schedule})


class OwnArm(Arm):
    """A user's class. Of `model`, it uses only the `window`."""

    options: dict[str, Any] = Field(default_factory=dict)

    starts = (Start(("own_game_model",), {"system": "system", "options": "options"}),)


class DecoderTraining(Trained):
    channels: PositiveInt
    frames_per_game: PositiveInt
    train: TrainConfig

    starts = (Start(("prm_decoder",), {"channels": "channels"}),)


class OpenLoopConfig(Section):
    steps: int = Field(ge=5)
    starts: PositiveInt
    context: PositiveInt = 1  # frames that a model is given


class SteeringConfig(Section):
    """A plan is `blocks` actions, each held for `hold` steps."""

    blocks: PositiveInt
    hold: PositiveInt
    tolerance: PositiveFloat = Field(lt=1)  # a share of the distance from the start to the goal
    cem: CemConfig
