"""Arms: named overrides of the encoder, the mask, the predictor and its training."""

from worldloom.cjepa.action_predictor import ActionPredictorConfig
from worldloom.cjepa.masking import MaskConfig
from worldloom.cjepa.predictor import PredictorConfig
from worldloom.errors import WorldloomError
from worldloom.params import PARAMS_FILE, Name, Section
from worldloom.training.loop import TrainConfig


class Arm(Section):
    encoder: Name
    mask: MaskConfig
    predictor: PredictorConfig
    train: TrainConfig

    def require_slots(self, name: str, slots: int) -> None:
        if self.mask.num_slots >= slots:
            raise WorldloomError(
                f"{PARAMS_FILE}: mask.num_slots is {self.mask.num_slots} for arm {name}, and must "
                f"be below the {slots} slots of encoder {self.encoder}"
            )


class ActionArm(Arm):
    predictor: ActionPredictorConfig
