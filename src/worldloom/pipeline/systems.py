"""From the `system` of an arm or encoder, built in or a user's, to its classes.

Nothing is imported until it is asked for, so a stage loads only the system that it runs.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from worldloom.pipeline import resume
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import PARAMS_FILE, machine_param, read_yaml, validate
from worldloom.pipeline.plugins import OwnClass

# A table and not code, so that adding a system changes the fingerprint of no stage.
BUILT_IN = Path(__file__).with_name("built_in.yaml")
FIXED_LAMS = "cdlam.arms.*.lam"
OWN = "own"
OWN_NAME = r"(\w+\.)*\w+:\w+"


def _packaged(name: str) -> Any:
    return resolve_name(f"worldloom.{name}")


@cache
def places() -> dict[str, dict[str, dict[str, Any]]]:
    return dict(read_yaml(BUILT_IN))


def groups() -> list[str]:
    """The blocks of params.yaml whose members each choose a system, such as `reason.arms`."""
    return list(dict.fromkeys(".".join(place.split(".")[:2]) for place in places()))


@dataclass(frozen=True)
class System:
    """The block at `key` of params.yaml chose `name`. The `entry` is from BUILT_IN."""

    key: str
    name: str
    entry: Mapping[str, Any]

    @property
    def is_own(self) -> bool:
        return ":" in self.name

    @property
    def has_model(self) -> bool:
        return "make" in self.entry

    @property
    def traits(self) -> Sequence[str]:
        return list(self.entry.get("traits", ()))

    def own_class(self) -> type | None:
        return OwnClass.named(self.name).cls if self.is_own else None

    def settings(self, block: Mapping[str, Any]) -> Any:
        """The `block`, checked. It may come from a stage's output, so its `system` is not read."""
        return validate(_packaged(self.entry["settings"]), {**block, "system": self.name}, self.key)

    @property
    def usual(self) -> dict[str, Any]:
        """Its settings where a block names it, and has nothing of it to inherit."""
        return dict(getattr(_packaged(self.entry["settings"]), "usual", {}))

    def make(self, settings: Any, *given: Any) -> Any:
        return _packaged(self.entry["make"])(settings, *given)

    def check(self, settings: Any, *given: Any) -> None:
        if "check" in self.entry:
            _packaged(self.entry["check"])(settings, *given)

    def models(self) -> list[Any]:
        return [_packaged(name) for name in self.entry.get("models", ())]

    def modules(self, training: bool) -> list[str]:
        """Those that run its checkpoints, and with `training` those that make them too."""
        names = list(self.entry.get("models") or [self.entry.get("make")])
        if training:
            names += [self.entry.get(part) for part in ("settings", "make", "check")]
        found = [f"worldloom.{name}" for name in names if name] + [self.name] * self.is_own
        return [name.partition(":")[0] for name in found]


def system_named(place: str, name: str, key: str = "") -> System:
    choices = places()[place]
    if OWN in choices and re.fullmatch(OWN_NAME, name):
        return System(key or place, name, choices[OWN])
    if name == OWN or name not in choices:
        options = ", ".join(choices).replace(f", {OWN}", ", or module:Name for your own")
        raise WorldloomError(f"{PARAMS_FILE}: {key or place}.system is {name!r}: write {options}")
    return System(key or place, name, choices[name])


def system_of(place: str, name: str, block: Mapping[str, Any]) -> System:
    """For the `block` of one arm or encoder under `place`, such as `reason.arms`."""
    if (key := f"{place}.{name}") in places():  # it has choices of its own, and no default
        if "system" not in block:
            options = " or ".join(places()[key])
            raise WorldloomError(
                f"{PARAMS_FILE}: missing key {key}.system: write {options}. "
                "See To upgrade in CHANGELOG.md"
            )
        return system_named(key, str(block["system"]))
    if place not in places():
        raise WorldloomError(f"{PARAMS_FILE}: unknown key {key}")
    built_in = [choice for choice in places()[place] if choice != OWN]
    implied = [choice for choice in built_in if place.endswith(".encoders") and choice in block]
    return system_named(
        place, str(block.get("system", [*implied, *built_in][0])), f"{place}.{name}"
    )


def configured(place: str, name: str) -> System:
    """As params.yaml has it. That is the only file which can make a stage import a user's code."""
    system = system_of(place, name, machine_param(f"{place}.{name}", dict))
    resume.note_modules(system.modules(training=True))
    return system


def cdlam_systems(cdlam: Mapping[str, Any], arm: str) -> dict[str, System]:
    """An arm's `lam` and `acwm`: those that it names, or else those that all arms share."""
    own, key = cdlam["arms"][arm], f"cdlam.arms.{arm}"
    lam, acwm = (system_of("cdlam.pretrain", m, cdlam["pretrain"][m]) for m in ("lam", "acwm"))
    if name := (own.get("lam") or {}).get("system") or cdlam["lam"].get("system"):
        trained = list(places()[lam.key])
        try:
            lam = system_named(lam.key if name in trained else FIXED_LAMS, str(name), f"{key}.lam")
        except WorldloomError as error:
            raise WorldloomError(
                str(error).replace("write ", f"write {', '.join(trained)}, ")
            ) from None
    if name := (own.get("pretrain_acwm") or {}).get("system"):
        acwm = system_named(acwm.key, str(name), f"{key}.pretrain_acwm")
    return {"lam": lam, "acwm": acwm}


def configured_for(arm: str, model: str) -> System:
    """The `lam` or the `acwm` of an arm of `cdlam`, as params.yaml has it."""
    system = cdlam_systems(machine_param("cdlam", dict), arm)[model]
    resume.note_modules(system.modules(training=True))
    return system


def task_modules(plan: Mapping[str, Any]) -> list[str]:
    """Those that `plan` names as its task, or the home of its Gymnasium id, and as its policy."""
    names = plan.get("task"), (plan.get("world") or {}).get("policy")
    return [name.partition(":")[0] for name in map(str, names) if ":" in name]


def every_model(*wanted: str) -> list[Any]:
    """The classes that the checkpoints of these places, or of all, can hold."""
    entries = (entry for place in wanted or places() for entry in places()[place].values())
    names = dict.fromkeys(name for entry in entries for name in entry.get("models", ()))
    return [_packaged(name) for name in names]


def own_parts(params: Mapping[str, Any], recipe: str, kind: str) -> dict[str, Any]:
    """The blocks of a recipe's `encoders` or `arms` that name a user's class or encoder."""
    blocks = (params.get(recipe) or {}).get(kind) or {}
    encoders = list(own_parts(params, recipe, "encoders")) if kind == "arms" else []
    return {
        name: block
        for name, block in blocks.items()
        if isinstance(block, Mapping)
        and (":" in str(block.get("system")) or block.get("encoder") in encoders)
    }
