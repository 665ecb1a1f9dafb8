"""The settings of C-JEPA's masks and predictors."""

from typing import Annotated, Literal

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from worldloom.nn.config import TransformerConfig
from worldloom.pipeline.params import Section


class MaskConfig(Section):
    """Every strategy masks as many tokens as masking `num_slots` whole objects would."""

    num_slots: NonNegativeInt
    strategy: Literal["object", "token", "tube"] = "object"
    count: Literal["fixed", "up_to"] = "fixed"
    tubes: PositiveInt = 4
    redraw: bool = True


class WindowConfig(Section):
    """The frames that any predictor is given and asked for."""

    history: int = Field(ge=2)
    future: PositiveInt
    frameskip: PositiveInt
    normalise: bool

    @property
    def history_span(self) -> int:
        """Video frames that a rollout needs: one history for each of the `frameskip` streams."""
        return self.history * self.frameskip

    @property
    def window_span(self) -> int:
        """Video frames from the first to the last of a training window."""
        return (self.history + self.future - 1) * self.frameskip + 1


class PredictorConfig(WindowConfig):
    transformer: TransformerConfig
    residual: bool


class PairConfig(Section):
    width: PositiveInt
    reach: PositiveFloat  # in frame widths; the term fades to nothing at this distance


class RelationsConfig(Section):
    """What the predictor makes of slots that have geometry."""

    velocities: bool
    pairs: PairConfig | None
    attention: Literal["own", "all"]
    loss: Literal["smooth_l1", "mse"]
    mirror: Literal["all", "horizontal", "none"]


class SlotPredictorConfig(PredictorConfig):
    relations: RelationsConfig | None = None


class ActionWindowConfig(WindowConfig):
    future: Literal[1] = 1
    egocentric: bool
    single_frame_share: float = Field(ge=0, le=1)
    # Normalising leaves no slot value a finer scale than this share of the widest one's.
    scale_floor: float = Field(default=0, ge=0, le=1)
    # The slots that count in a plan's cost. Training replaces `auto` by those that it finds.
    steered_slots: Literal["auto"] | Annotated[list[NonNegativeInt], Field(min_length=1)] | None = (
        None
    )


class ActionModelConfig(ActionWindowConfig, PredictorConfig):
    conditioning: Literal["tokens", "concatenated"]


class RolloutConfig(Section):
    frames: PositiveInt
    starts: PositiveInt
