"""Resolving an arm of `prm`, for the params stage and the arm stage alike."""

from collections.abc import Mapping
from typing import Any

from worldloom.pipeline.arms import inherited
from worldloom.pipeline.params import value_at
from worldloom.pipeline.systems import system_of
from worldloom.prm.config import Arm

DEFAULTS = {"model": "prm.model", "rssm": "prm.rssm", "train": "prm.train", "refit": "prm.refit"}


def resolve_arm(params: Mapping[str, Any], name: str) -> Arm:
    system = system_of("prm.arms", name, value_at(params, f"prm.arms.{name}"))
    arm: Arm = system.settings(inherited(params, system.key, DEFAULTS))
    return arm
