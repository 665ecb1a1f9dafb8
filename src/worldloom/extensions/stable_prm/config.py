"""The settings of stable PRM. The defaults suit the `small` preset."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from worldloom.pipeline.params import Section
from worldloom.prm.config import Adaptation, Arm, PrmConfig
from worldloom.training.config import TrainConfig


class Remedies(Section):
    variance_weight: NonNegativeFloat = 1
    min_std: float = Field(default=0.4, gt=0, lt=1)
    covariance_weight: NonNegativeFloat = 1
    inverse_weight: NonNegativeFloat = 2
    keypoints: NonNegativeInt = 16
    residual: bool = True


class StablePrmConfig(PrmConfig):
    remedies: Remedies = Remedies()


class RefitConfig(TrainConfig):
    """With defaults for all, so that an arm can change one."""

    steps: PositiveInt = 600
    batch_size: PositiveInt = 96
    lr: PositiveFloat = 3e-3
    optimizer: Literal["adamw", "muon"] = "muon"
    validations: PositiveInt = 4
    validation_batches: PositiveInt = 4


class Options(Remedies):
    refit: RefitConfig | None = RefitConfig()

    def remedies(self) -> Remedies:
        return Remedies(**self.model_dump(exclude={"refit"}))


class StableAdaptation(Adaptation):
    refit: TrainConfig | None = None


class StableArm(Arm):
    system: str = "prm_stable"
    options: Options = Options()
    adapt: StableAdaptation | None = None

    def on_new_game(self) -> Self:
        assert self.adapt
        options = self.options.model_copy(update={"refit": self.adapt.refit})
        return super().on_new_game().model_copy(update={"options": options})
