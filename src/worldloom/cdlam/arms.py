"""Arms: named overrides of Stage 1 (`lam`), Stage 2 (`acwm`) and Stage 3 (`bridge`, `adapt`)."""

from pydantic import Field, JsonValue, NonNegativeInt

from worldloom.cdlam.config import AcwmPretraining, BridgeTraining, Debiasing
from worldloom.pipeline.params import Section
from worldloom.training.config import TrainConfig


class Arm(Section):
    system: str = "cdlam"
    lam: Debiasing
    acwm: TrainConfig
    bridge: BridgeTraining
    adapt: TrainConfig
    pretrain_acwm: AcwmPretraining
    curve: list[NonNegativeInt]


class OwnArm(Section):
    """A user's world model, which was trained elsewhere."""

    system: str
    options: dict[str, JsonValue] = Field(default_factory=dict)
