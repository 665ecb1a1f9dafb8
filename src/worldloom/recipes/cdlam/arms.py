"""The settings of an arm of `cdlam`, resolving them, and telling which arms are trained here."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, JsonValue, NonNegativeFloat, NonNegativeInt, PositiveInt, SerializeAsAny

from worldloom.cdlam.config import AcwmPretraining, BridgeTraining, VideoTraining
from worldloom.cdlam.debiasing_config import Debiasing
from worldloom.data.store.folders import read_json, write_skipped
from worldloom.pipeline.arms import inherited, overlaid
from worldloom.pipeline.params import Section, validate, value_at
from worldloom.pipeline.systems import System, cdlam_systems, configured, system_of
from worldloom.recipes.cdlam.paths import ARMS

DEFAULTS = {
    "lam": "cdlam.lam",
    "acwm": "cdlam.acwm",
    "bridge": "cdlam.bridge",
    "adapt": "cdlam.adapt",
    "curve": "cdlam.curve",
}


class Stage1(Debiasing):
    system: str | None = None  # by default the shared LAM's
    options: dict[str, Any] = Field(default_factory=dict)  # of that system, or of its pretraining
    planted_bias: NonNegativeFloat = 0  # the scene's spread in z, as a multiple of z's own


class Arm(Section):
    system: str = "cdlam"
    true_commands: bool = False  # a ceiling: Stage 3 alone, with the commands in place of latents
    robot_episodes: PositiveInt | None = None  # of the training ones, that Stage 3 may use
    lam: Stage1
    own_lam: SerializeAsAny[Section] | None = None  # its options, resolved, unless it is shared
    acwm: VideoTraining
    bridge: BridgeTraining
    adapt: VideoTraining
    pretrain_acwm: SerializeAsAny[AcwmPretraining]
    curve: list[NonNegativeInt]


class OwnArm(Section):
    """A user's world model, which was trained elsewhere."""

    system: str
    options: dict[str, JsonValue] = Field(default_factory=dict)


def _pretraining(system: System, shared: Mapping[str, Any], own: Any, key: str) -> Any:
    """An arm's `own` settings, laid over the `shared` ones if those are of its system."""
    base = shared if shared["system"] == system.name else system.usual
    return replace(system, key=key).settings(overlaid(base, validate(dict, own, key)))


def resolve_arm(params: Mapping[str, Any], name: str) -> Arm | OwnArm:
    given = value_at(params, f"cdlam.arms.{name}")
    system = system_of("cdlam.arms", name, given)
    block = inherited(params, system.key, {} if system.is_own else DEFAULTS)
    if not system.is_own:
        key, shared = system.key, value_at(params, "cdlam.pretrain")
        stage_1 = validate(Stage1, block["lam"], f"{key}.lam")
        own = validate(dict, given.get("pretrain_acwm") or {}, f"{key}.pretrain_acwm")
        lam, acwm = cdlam_systems(params["cdlam"], name).values()
        block["pretrain_acwm"] = _pretraining(acwm, shared["acwm"], own, f"{key}.pretrain_acwm")
        if stage_1.options or lam.name != shared["lam"]["system"]:
            block["own_lam"] = _pretraining(
                lam, shared["lam"], stage_1.options, f"{key}.lam.options"
            )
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
