"""Resolving an arm of `reason`, for the params stage and the arm stage alike."""

from collections.abc import Callable, Mapping
from typing import Any

from worldloom.cjepa.arms import SlotArm
from worldloom.pipeline.arms import inherited
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import PARAMS_FILE, value_at
from worldloom.pipeline.systems import system_of
from worldloom.slots.layout import SlotLayout

DEFAULTS = {
    "encoder": "reason.encoder",
    "mask": "mask",
    "predictor": "reason.predictor",
    "train": "reason.train",
}


def resolve_arm(
    params: Mapping[str, Any], name: str, layout_of: Callable[[str], SlotLayout]
) -> SlotArm:
    """`layout_of` takes an encoder's name. Only slots with geometry inherit `relations`."""
    overrides = value_at(params, f"reason.arms.{name}")
    system = system_of("reason.arms", name, overrides)
    arm: SlotArm = system.settings(inherited(params, system.key, DEFAULTS))
    layout = layout_of(arm.encoder)
    arm.require_slots(name, layout.num_slots)
    if getattr(arm.predictor, "relations", None) and not layout.has_geometry:
        if "relations" in overrides.get("predictor", {}):
            raise WorldloomError(
                f"{PARAMS_FILE}: arm {name} sets predictor.relations, and the slots of encoder "
                f"{arm.encoder} have no geometry. Give the arm another encoder, or remove it."
            )
        predictor = arm.predictor.model_copy(update={"relations": None})
        arm = arm.model_copy(update={"predictor": predictor})
    block = value_at(params, "reason.encoders").get(arm.encoder)
    traits = system_of("reason.encoders", arm.encoder, block).traits if block else ()
    if arm.image_loss and "decoder" not in traits:
        raise WorldloomError(
            f"{PARAMS_FILE}: arm {name}: image_loss needs SAVi's decoder, and {arm.encoder} "
            "has none"
        )
    return arm
