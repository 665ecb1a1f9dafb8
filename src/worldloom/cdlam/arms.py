"""Arms: named overrides of Stage 1 (`lam`), Stage 2 (`acwm`) and Stage 3 (`bridge`, `adapt`)."""

from pydantic import Field, JsonValue, NonNegativeInt

from worldloom.cdlam.config import AcwmPretraining, BridgeTraining, Debiasing, VideoTraining
from worldloom.pipeline.params import Section


class Arm(Section):
    system: str = "cdlam"
    true_commands: bool = False  # a ceiling: Stage 3 alone, with the commands in place of latents
    lam: Debiasing
    acwm: VideoTraining
    bridge: BridgeTraining
    adapt: VideoTraining
    pretrain_acwm: AcwmPretraining
    curve: list[NonNegativeInt]


class OwnArm(Section):
    """A user's world model, which was trained elsewhere."""

    system: str
    options: dict[str, JsonValue] = Field(default_factory=dict)
