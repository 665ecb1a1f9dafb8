"""worldloom: from video to trained and evaluated world models.

The names in `__all__` are the public Python interface. Every module below this one is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from worldloom.motion.fdce import fdce
    from worldloom.pipeline.errors import WorldloomError
    from worldloom.recipes.models import load_model
    from worldloom.recipes.plan.gym_planner import Planner
    from worldloom.store.episodes import open_episodes

__all__ = ["Planner", "WorldloomError", "fdce", "load_model", "open_episodes"]

# Loaded on first use, so that a stage imports only what it declares and `--help` is quick.
_MODULES = {
    "Planner": "recipes.plan.gym_planner",
    "WorldloomError": "pipeline.errors",
    "fdce": "motion.fdce",
    "load_model": "recipes.models",
    "open_episodes": "store.episodes",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'worldloom' has no attribute {name!r}")
    return getattr(import_module(f"worldloom.{_MODULES[name]}"), name)
