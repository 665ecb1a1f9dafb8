"""Resolving an arm of `cdlam`, and telling which arms are trained here."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from worldloom.cdlam.config import Arm, OwnArm
from worldloom.data.store.folders import read_json, write_skipped
from worldloom.pipeline.arms import inherited
from worldloom.pipeline.params import value_at
from worldloom.pipeline.systems import configured, system_of
from worldloom.recipes.cdlam.paths import ARMS

DEFAULTS = {
    "lam": "cdlam.lam",
    "acwm": "cdlam.acwm",
    "bridge": "cdlam.bridge",
    "adapt": "cdlam.adapt",
    "pretrain_acwm": "cdlam.pretrain.acwm",
    "curve": "cdlam.curve",
}


def resolve_arm(params: Mapping[str, Any], name: str) -> Arm | OwnArm:
    system = system_of("cdlam.arms", name, value_at(params, f"cdlam.arms.{name}"))
    arm: Arm | OwnArm = system.settings(
        inherited(params, system.key, {} if system.is_own else DEFAULTS)
    )
    return arm


def is_own(arm: str) -> bool:
    return configured("cdlam.arms", arm).is_own


def skipped_as_own(arm: str, out: Path, curves: Path | None = None) -> bool:
    """A stage that trains, or that reads what was trained, has no work for a user's model."""
    if own := is_own(arm):
        write_skipped(out, "This world model was trained elsewhere.", curves)
    return own


def own_model(arm: str) -> Any:
    system = configured("cdlam.arms", arm)
    return system.make(system.settings(read_json(ARMS / arm / "system.json")))
