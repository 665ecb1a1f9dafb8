"""The settings of an arm of `reason` or `plan`, for each kind of system."""

from typing import Any, ClassVar

from pydantic import Field, JsonValue, PositiveFloat, model_validator

from worldloom.cjepa.config import (
    ActionModelConfig,
    ActionWindowConfig,
    MaskConfig,
    PredictorConfig,
    SlotPredictorConfig,
    WindowConfig,
)
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import PARAMS_FILE, Name, Section
from worldloom.training.config import TrainConfig


class Arm(Section):
    system: str = "cjepa"
    encoder: Name
    mask: MaskConfig
    train: TrainConfig

    masks: ClassVar[bool] = False
    unused: ClassVar[tuple[str, ...]] = ()  # keys of the recipe's `predictor`

    @model_validator(mode="before")
    @classmethod
    def _without_unused(cls, values: Any) -> Any:
        """So that an arm is shown as it is, and is not retrained for a setting that it ignores."""
        if not isinstance(values, dict):
            return values
        if isinstance(shape := values.get("predictor"), dict):
            values = values | {"predictor": {k: v for k, v in shape.items() if k not in cls.unused}}
        return values if cls.masks else values | {"mask": {"num_slots": 0}}

    def require_slots(self, name: str, slots: int | None) -> None:
        if slots is not None and self.mask.num_slots >= slots:
            raise WorldloomError(
                f"{PARAMS_FILE}: mask.num_slots is {self.mask.num_slots} for arm {name}, and must "
                f"be below the {slots} slots of encoder {self.encoder}"
            )


class ImageLoss(Section):
    weight: PositiveFloat
    share: float = Field(default=1, gt=0, le=1)  # of the predicted frames that are rendered


class SlotArm(Arm):
    predictor: WindowConfig
    image_loss: ImageLoss | None = None


class CjepaArm(SlotArm):
    masks = True
    predictor: SlotPredictorConfig


class AutoregressiveArm(SlotArm):
    unused = ("relations",)
    predictor: PredictorConfig


class OwnSlotArm(SlotArm):
    unused = ("relations", "transformer", "residual")
    options: dict[str, JsonValue] = Field(default_factory=dict)


class ActionArm(Arm):
    predictor: ActionWindowConfig

    reads_patches: ClassVar[bool] = False  # which have no identity that a mask could anchor
    reads_pixels: ClassVar[bool] = True


class CjepaActionArm(ActionArm):
    masks = True
    predictor: ActionModelConfig


class DinoWmArm(ActionArm):
    reads_patches = True
    predictor: ActionModelConfig


class SimulatorArm(ActionArm):
    """It has no model, and plans on the true dynamics."""

    reads_pixels = False
    unused = ("conditioning", "transformer", "residual")


class OwnActionArm(ActionArm):
    reads_patches = True
    unused = ("conditioning", "transformer", "residual")
    options: dict[str, JsonValue] = Field(default_factory=dict)
