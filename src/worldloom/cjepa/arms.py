"""Arms: named overrides of the encoder, the mask, the predictor and its training."""

from typing import Any

from worldloom.cjepa.masking import MaskConfig
from worldloom.cjepa.predictor import PredictorConfig
from worldloom.params import Name, Section, overlaid, validate
from worldloom.training.loop import TrainConfig


class Arm(Section):
    encoder: Name
    mask: MaskConfig
    predictor: PredictorConfig
    train: TrainConfig


def resolve_arm(defaults: dict[str, Any], overrides: dict[str, Any], key: str) -> Arm:
    """The arm at `key` of params.yaml. Its overrides win."""
    return validate(Arm, overlaid(defaults, overrides), key)
