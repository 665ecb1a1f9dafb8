"""worldloom: from video to trained and evaluated world models.

The names in `__all__` are public, as are the papers' models and losses that docs/api.md lists.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from worldloom.data.store.episodes import open_episodes, open_slots
    from worldloom.evaluation.fdce.score import fdce
    from worldloom.evaluation.latent_actions.conditions import open_latents, open_rollouts
    from worldloom.evaluation.paired import paired_comparison
    from worldloom.pipeline.errors import WorldloomError
    from worldloom.pipeline.protocols import (
        ActionPredictor,
        Encoder,
        GameModel,
        LatentActionModel,
        Predictor,
        Task,
        VideoWorldModel,
    )
    from worldloom.recipes.models import load_model
    from worldloom.recipes.plan.gym_planner import Planner

__all__ = [
    "ActionPredictor",
    "Encoder",
    "GameModel",
    "LatentActionModel",
    "Planner",
    "Predictor",
    "Task",
    "VideoWorldModel",
    "WorldloomError",
    "fdce",
    "load_model",
    "open_episodes",
    "open_latents",
    "open_rollouts",
    "open_slots",
    "paired_comparison",
]

# Loaded on first use, so that a stage imports only what it uses and `--help` is quick.
_MODULES = {
    "ActionPredictor": "pipeline.protocols",
    "Encoder": "pipeline.protocols",
    "GameModel": "pipeline.protocols",
    "Planner": "recipes.plan.gym_planner",
    "Predictor": "pipeline.protocols",
    "Task": "pipeline.protocols",
    "LatentActionModel": "pipeline.protocols",
    "VideoWorldModel": "pipeline.protocols",
    "WorldloomError": "pipeline.errors",
    "fdce": "evaluation.fdce.score",
    "load_model": "recipes.models",
    "open_episodes": "data.store.episodes",
    "open_latents": "evaluation.latent_actions.conditions",
    "open_rollouts": "evaluation.latent_actions.conditions",
    "open_slots": "data.store.episodes",
    "paired_comparison": "evaluation.paired",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'worldloom' has no attribute {name!r}")
    return getattr(import_module(f"worldloom.{_MODULES[name]}"), name)
