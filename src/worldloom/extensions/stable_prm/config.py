"""The settings of stable PRM. The defaults suit the `small` preset."""

from typing import ClassVar, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from worldloom.pipeline.params import Section
from worldloom.prm.config import Adaptation, Arm, PrmConfig
from worldloom.training.config import TrainConfig
from worldloom.training.init import Start

SETTINGS = {"model": "", "options": "remedies"}


class Remedies(Section):
    variance_weight: NonNegativeFloat = 1
    min_std: float = Field(default=0.4, gt=0, lt=1)
    covariance_weight: NonNegativeFloat = 1
    inverse_weight: NonNegativeFloat = 6
    keypoints: NonNegativeInt = 16
    resnet: bool = False  # whether the ResNet stays beside the keypoints
    residual: bool = True

    may_differ: ClassVar[tuple[str, ...]] = (
        "variance_weight",
        "min_std",
        "covariance_weight",
        "inverse_weight",
    )


class StablePrmConfig(PrmConfig):
    remedies: Remedies = Remedies()
    predicts_length: bool = False  # as a refit on absolute errors teaches it to

    may_differ = ("predicts_length",)


class RefitConfig(TrainConfig):
    """With defaults for all, so that an arm can change one."""

    steps: NonNegativeInt = 1000
    batch_size: PositiveInt = 96
    lr: PositiveFloat = 1e-2
    optimizer: Literal["adamw", "muon"] = "muon"
    validations: PositiveInt = 4
    validation_batches: PositiveInt = 4
    context: PositiveInt = 4  # the most true frames that a rollout starts from
    loss: Literal["absolute", "cosine"] = "absolute"


class Options(Remedies):
    refit: RefitConfig | None = RefitConfig()

    may_differ = ("refit",)

    def remedies(self) -> Remedies:
        return Remedies(**self.model_dump(exclude={"refit"}))


class StableAdaptation(Adaptation):
    refit: RefitConfig | None = None


class StableArm(Arm):
    system: str = "prm_stable"
    options: Options = Options()
    adapt: StableAdaptation | None = None

    starts = (
        Start(("prm_stable",), SETTINGS),
        Start(("prm_stable",), SETTINGS, "options.refit", continues=True),
        Start(("prm_stable",), SETTINGS, "adapt.train"),
    )

    @model_validator(mode="after")
    def _starts_fit(self) -> Self:
        refit, adapt = self.options.refit, self.adapt
        if refit and refit.init and self.train.init not in (None, refit.init):
            raise ValueError("options.refit.init takes the place of train, so drop train.init")
        if adapt and adapt.refit and adapt.refit.init:
            raise ValueError(
                "adapt.refit goes on from what adapt.train learns, so give that block the init"
            )
        ours = self.options.inverse_weight
        for init in self.inits().values():
            theirs = init.stored.config["remedies"]["inverse_weight"]
            if bool(ours) != bool(theirs):  # only a weight above 0 adds the head that reads actions
                raise ValueError(init.misfit("options.inverse_weight", ours, theirs))
        return self

    def predicts_length(self) -> bool:
        """Whether the last training of its transformer is, or was, on absolute errors."""
        refit = self.options.refit
        if refit and refit.steps and (refit.init or self.train.steps):
            return refit.loss == "absolute"
        only_scored = (refit and refit.init) or (not self.train.steps and self.train.init)
        return bool(only_scored and only_scored.stored.config.get("predicts_length"))

    def on_new_game(self) -> Self:
        assert self.adapt
        options = self.options.model_copy(update={"refit": self.adapt.refit})
        return super().on_new_game().model_copy(update={"options": options})
