"""Arms: named overrides of the encoder, the mask, the predictor and its training."""

from worldloom.cjepa.action_predictor import ActionPredictorConfig
from worldloom.cjepa.masking import MaskConfig
from worldloom.cjepa.predictor import PredictorConfig
from worldloom.params import Name, Section
from worldloom.training.loop import TrainConfig


class Arm(Section):
    encoder: Name
    mask: MaskConfig
    predictor: PredictorConfig
    train: TrainConfig


class ActionArm(Arm):
    predictor: ActionPredictorConfig
