"""The keys of `plan` that choose its task. Each may be absent from params.yaml."""

from typing import Any

from pydantic import Field, JsonValue, NonNegativeInt, PositiveFloat

from worldloom.pipeline.params import Name, Section

BUILT_IN = "pusht"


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
