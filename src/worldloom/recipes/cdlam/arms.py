"""The settings of an arm of `cdlam`, resolving them, and telling which arms are trained here."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, JsonValue, NonNegativeFloat, NonNegativeInt, SerializeAsAny

from worldloom.cdlam.config import AcwmPretraining, BridgeTraining, VideoTraining
from worldloom.cdlam.debiasing_config import Debiasing
from worldloom.data.store.folders import read_json, write_skipped
from worldloom.pipeline.arms import inherited
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import PARAMS_FILE, Section, validate, value_at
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


class Stage1(Debiasing):
    planted_bias: NonNegativeFloat = 0  # the nuisance's spread in z, as a share of z's own


class Arm(Section):
    system: str = "cdlam"
    true_commands: bool = False  # a ceiling: Stage 3 alone, with the commands in place of latents
    lam: Stage1
    acwm: VideoTraining
    bridge: BridgeTraining
    adapt: VideoTraining
    pretrain_acwm: SerializeAsAny[AcwmPretraining]
    curve: list[NonNegativeInt]


class OwnArm(Section):
    """A user's world model, which was trained elsewhere."""

    system: str
    options: dict[str, JsonValue] = Field(default_factory=dict)


def _acwm_pretraining(params: Mapping[str, Any], block: Any, key: str) -> Any:
    """An arm may pretrain an ACWM of its own, but of the shared one's system."""
    system = system_of("cdlam.pretrain", "acwm", value_at(params, "cdlam.pretrain.acwm"))
    if validate(dict, block, key)["system"] != system.name:
        raise WorldloomError(
            f"{PARAMS_FILE}: {key}.system: all arms have that of {system.key}, so set it there"
        )
    return replace(system, key=key).settings(block)


def resolve_arm(params: Mapping[str, Any], name: str) -> Arm | OwnArm:
    system = system_of("cdlam.arms", name, value_at(params, f"cdlam.arms.{name}"))
    block = inherited(params, system.key, {} if system.is_own else DEFAULTS)
    if not system.is_own:
        key = f"{system.key}.pretrain_acwm"
        block["pretrain_acwm"] = _acwm_pretraining(params, block["pretrain_acwm"], key)
    arm: Arm | OwnArm = system.settings(block)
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
