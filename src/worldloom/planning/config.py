"""The settings of the task, the planner and its solver."""

from typing import Any, Literal, Self

from pydantic import (
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from worldloom.pipeline.params import Name, Section

MAX_SLOTS = 12  # matching them to the goal's takes time that doubles with each
BUILT_IN = "pusht"
NO_ACTION_SCALE = (
    "planner.standardised needs a predictor's statistics of the actions, and the simulator, a "
    "plain function and an egocentric predictor have none. Set it to false, with cem.std and "
    "cem.limit in the actions' units."
)
COLD_FACTOR = 4  # times the samples, in gauss_newton's first round from nothing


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
    limit: PositiveFloat | None
    returns: Literal["best", "mean"] = "best"  # the best plan tried, or the last elites' mean

    @model_validator(mode="after")
    def _elites_fit(self) -> Self:
        if self.elites > self.samples:
            raise ValueError(f"elites is {self.elites}, above the {self.samples} samples")
        return self


class MppiConfig(Section):
    temperature: PositiveFloat = 0.1
    cooling: float = Field(default=0.75, gt=0, le=1)  # the share of the noise left after a round


class PlannerConfig(Section):
    """A plan's numbers are a `standardised` action's z-scores. Otherwise they are Push-T's pixels,
    and in another task ±`cem.limit` spans the actions."""

    horizon: PositiveInt
    execute: PositiveInt
    shrink_horizon: bool
    hold_actions: bool
    path_weight: NonNegativeFloat
    proprio_weight: NonNegativeFloat
    cem: CemConfig
    solver: Literal["cem", "gauss_newton", "mppi"] = "cem"
    mppi: MppiConfig = MppiConfig()
    standardised: bool = False
    observed: Literal["history", "current"] = "history"  # the frames that a plan starts from
    pad_history: bool = True  # with copies of its first frame, where it is short
    match_slots: bool = False  # of each predicted frame, to the frame's before
    goal_from_current: bool = False  # the goal's slots start from the current frame's

    @property
    def most_candidates(self) -> int:
        extra = (COLD_FACTOR - 1) * (self.solver == "gauss_newton")
        return self.cem.samples * (self.cem.rounds + extra)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if self.execute > self.horizon:
            raise ValueError(f"execute is {self.execute}, above the horizon of {self.horizon}")
        if self.cem.limit is None and not self.standardised:
            raise ValueError("cem.limit may be null only with standardised: true")
        return self


# How C-JEPA's authors plan in Push-T.
RELEASE_PLANNER: dict[str, Any] = {
    "solver": "cem",
    "horizon": 5,
    "execute": 5,
    "shrink_horizon": False,
    "hold_actions": False,
    "path_weight": 0,
    "proprio_weight": 1,
    "standardised": True,
    "observed": "current",
    "pad_history": False,
    "match_slots": True,
    "goal_from_current": True,
    "cem": {
        "samples": 300,
        "elites": 30,
        "rounds": 30,
        "min_gain": None,
        "std": 1,
        "min_std": 0,
        "limit": None,
        "returns": "mean",
    },
}


class SuccessConfig(Section):
    """A goal is met within a `tolerance`, in these `values` of the observation or of its `key`."""

    tolerance: PositiveFloat
    values: list[NonNegativeInt] | None = Field(default=None, min_length=1)
    key: str | None = None


class TaskConfig(Section):
    """A variant is the same task under other options, which change only how it looks."""

    task: str = BUILT_IN
    options: dict[str, JsonValue] = Field(default_factory=dict)
    success: SuccessConfig | None = None
    proprio: list[NonNegativeInt] = Field(default_factory=list)  # values of the observation
    variants: dict[Name, dict[str, JsonValue]] = Field(default_factory=dict)

    @staticmethod
    def keys_in(plan: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in plan.items() if key in TaskConfig.model_fields}
