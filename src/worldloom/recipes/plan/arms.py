"""Resolving an arm of `plan`, for the params stage and the arm stage alike."""

from collections.abc import Callable, Mapping
from typing import Any

from worldloom.cjepa.arms import ActionArm
from worldloom.pipeline.arms import inherited
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import PARAMS_FILE, validate, value_at
from worldloom.pipeline.systems import system_of
from worldloom.planning.config import MAX_SLOTS, PlannerConfig
from worldloom.recipes.plan.paths import STATE
from worldloom.slots.layout import SlotLayout
from worldloom.store.controls import Controls

DEFAULTS = {
    "encoder": "plan.encoder",
    "mask": "mask",
    "predictor": "plan.predictor",
    "train": "plan.train",
    "planner": "plan.planner",
}


def _misfit(arm: ActionArm, layout: SlotLayout) -> str | None:
    if layout.has_geometry:
        return (
            f"encoder {arm.encoder} tracks objects through whole videos, and the planner encodes "
            "single frames: give it poses in the place of geometry"
        )
    if layout.by_place and not arm.reads_patches:
        return "patches have no identity to anchor, so they need system: dino_wm"
    if not layout.by_place and (layout.num_slots or 0) > MAX_SLOTS:
        return (
            f"encoder {arm.encoder} has {layout.num_slots} slots, and the planner matches up to "
            f"{MAX_SLOTS}"
        )
    if arm.encoder != STATE and not arm.reads_pixels:
        return f"system: {arm.system} needs encoder: {STATE}"
    return None


def _has_poses(params: Mapping[str, Any], encoder: str) -> bool:
    if encoder == STATE:
        return True
    block = value_at(params, f"plan.encoders.{encoder}")
    return bool(block.get("poses")) or "poses" in system_of("plan.encoders", encoder, block).traits


def resolve_arm(
    params: Mapping[str, Any], name: str, layout_of: Callable[[str], SlotLayout], controls: Controls
) -> tuple[ActionArm, PlannerConfig]:
    """`layout_of` takes an encoder's name. Only poses in an arena inherit `egocentric`."""
    overrides = value_at(params, f"plan.arms.{name}")
    system = system_of("plan.arms", name, overrides)
    block = inherited(params, system.key, DEFAULTS)
    planner = validate(PlannerConfig, block.pop("planner"), f"{system.key}.planner")
    arm: ActionArm = system.settings(block)
    layout = layout_of(arm.encoder)
    misfit = _misfit(arm, layout)
    if arm.predictor.egocentric and not (controls.arena and _has_poses(params, arm.encoder)):
        if "egocentric" in overrides.get("predictor", {}):
            misfit = f"predictor.egocentric needs geometric slots, and {arm.encoder}'s are not"
            misfit = misfit if controls.arena else "this task has no agent to be egocentric about"
        predictor = arm.predictor.model_copy(update={"egocentric": False})
        arm = arm.model_copy(update={"predictor": predictor})
    if misfit:
        raise WorldloomError(f"{PARAMS_FILE}: arm {name}: {misfit}")
    arm.require_slots(name, layout.num_slots)
    return arm, planner
