"""Arms: named overrides of the encoder, the system, the mask, the predictor and its training."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat, model_validator

from worldloom.cjepa.config import ActionModelConfig, MaskConfig, SlotPredictorConfig
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import PARAMS_FILE, Name, Section
from worldloom.training.config import TrainConfig


class Arm(Section):
    encoder: Name
    mask: MaskConfig
    train: TrainConfig

    @model_validator(mode="before")
    @classmethod
    def _only_cjepa_masks(cls, values: Any) -> Any:
        """So that a baseline is shown as it is, and is not retrained when the mask changes."""
        masks = not isinstance(values, dict) or values.get("system", "cjepa") == "cjepa"
        return values if masks else values | {"mask": {"num_slots": 0}}

    def require_slots(self, name: str, slots: int) -> None:
        if self.mask.num_slots >= slots:
            raise WorldloomError(
                f"{PARAMS_FILE}: mask.num_slots is {self.mask.num_slots} for arm {name}, and must "
                f"be below the {slots} slots of encoder {self.encoder}"
            )


class ImageLoss(Section):
    weight: PositiveFloat
    share: float = Field(default=1, gt=0, le=1)  # of the predicted frames that are rendered


class SlotArm(Arm):
    system: Literal["cjepa", "slotformer", "ocvp_seq"] = "cjepa"
    predictor: SlotPredictorConfig
    image_loss: ImageLoss | None = None

    @model_validator(mode="before")
    @classmethod
    def _only_cjepa_has_relations(cls, values: Any) -> Any:
        if not isinstance(values, dict) or values.get("system", "cjepa") == "cjepa":
            return values
        predictor = values.get("predictor")
        if not isinstance(predictor, dict):
            return values
        return values | {"predictor": predictor | {"relations": None}}

    def require_geometry(self, name: str, has_geometry: bool) -> None:
        if self.predictor.relations and not has_geometry:
            raise WorldloomError(
                f"{PARAMS_FILE}: arm {name} has predictor.relations, and the slots of encoder "
                f"{self.encoder} have no geometry. Set predictor.relations to null."
            )


class ActionArm(Arm):
    """`simulator` has no model: it plans on the true dynamics."""

    system: Literal["cjepa", "dino_wm", "simulator"] = "cjepa"
    predictor: ActionModelConfig
