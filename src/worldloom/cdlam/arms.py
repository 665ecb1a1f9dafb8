"""Arms: named overrides of Stage 1 (`lam`), Stage 2 (`acwm`) and Stage 3 (`bridge`, `adapt`)."""

from typing import Any

from worldloom.cdlam.bridge import BridgeTraining
from worldloom.cdlam.training import Debiasing
from worldloom.params import Section, overlaid, validate
from worldloom.training.loop import TrainConfig


class Arm(Section):
    lam: Debiasing
    acwm: TrainConfig
    bridge: BridgeTraining
    adapt: TrainConfig


def resolve_arm(defaults: dict[str, Any], overrides: dict[str, Any], key: str) -> Arm:
    """The arm at `key` of params.yaml. Its overrides win."""
    return validate(Arm, overlaid(defaults, overrides), key)
