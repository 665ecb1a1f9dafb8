"""Arms: named overrides of Stage 1 (`lam`), Stage 2 (`acwm`) and Stage 3 (`bridge`, `adapt`)."""

from pydantic import NonNegativeInt

from worldloom.cdlam.bridge import BridgeTraining
from worldloom.cdlam.debiasing import Debiasing
from worldloom.cdlam.training import AcwmPretraining
from worldloom.params import Section
from worldloom.training.loop import TrainConfig


class Arm(Section):
    lam: Debiasing
    acwm: TrainConfig
    bridge: BridgeTraining
    adapt: TrainConfig
    pretrain_acwm: AcwmPretraining
    curve: list[NonNegativeInt]
