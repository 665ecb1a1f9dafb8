"""The settings of C-JEPA's masks, predictors and planner."""

from typing import Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from worldloom.params import Section
from worldloom.training.config import TransformerConfig


class MaskConfig(Section):
    """Every strategy hides as many tokens as hiding `num_slots` whole objects would."""

    num_slots: NonNegativeInt
    strategy: Literal["object", "token", "tube"] = "object"
    count: Literal["fixed", "up_to"] = "fixed"
    tubes: PositiveInt = 4
    redraw: bool = True


class PredictorConfig(Section):
    history: int = Field(ge=2)
    future: PositiveInt
    frameskip: PositiveInt
    transformer: TransformerConfig
    normalise: bool
    residual: bool

    @property
    def history_span(self) -> int:
        """Video frames that a rollout needs: one history for each of the `frameskip` streams."""
        return self.history * self.frameskip

    @property
    def window_span(self) -> int:
        """Video frames from the first to the last of a training window."""
        return (self.history + self.future - 1) * self.frameskip + 1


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


class ActionModelConfig(PredictorConfig):
    future: Literal[1] = 1
    conditioning: Literal["tokens", "concatenated"]
    egocentric: bool
    single_frame_share: float = Field(ge=0, le=1)


class CemConfig(Section):
    """`std`, `min_std` and `limit` are in the plan's units. Every number stays within ±`limit`.

    A search stops early once a round lowers its elites' mean cost by under the share `min_gain`.
    """

    samples: int = Field(ge=3)
    elites: int = Field(ge=2)
    rounds: PositiveInt
    min_gain: float | None = Field(default=None, ge=0, lt=1)
    std: PositiveFloat
    min_std: NonNegativeFloat
    limit: PositiveFloat

    @model_validator(mode="after")
    def _elites_fit(self) -> Self:
        if self.elites > self.samples:
            raise ValueError(f"elites is {self.elites}, above the {self.samples} samples")
        return self


class PlannerConfig(Section):
    horizon: PositiveInt
    execute: PositiveInt
    shrink_horizon: bool
    hold_actions: bool
    path_weight: NonNegativeFloat
    proprio_weight: NonNegativeFloat
    cem: CemConfig

    @model_validator(mode="after")
    def _plan_is_long_enough(self) -> Self:
        if self.execute > self.horizon:
            raise ValueError(f"execute is {self.execute}, above the horizon of {self.horizon}")
        return self
