"""Opening what earlier releases stored. tests/release holds their files.

Each migration of a checkpoint looks for what it changes, so a current one passes unchanged.
"""

from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass
class Stored:
    """What a checkpoint's manifest says of its model. A migration changes it in place."""

    model: str
    config: dict[str, Any]


# ---- C-JEPA, its baselines and question answering


# ---- Encoders


# ---- CD-LAM


# ---- PRM


# fmt: off
MIGRATIONS: tuple[Callable[[Stored], None], ...] = (
    # C-JEPA

    # Encoders

    # CD-LAM

    # PRM
)

# For each of some models, by today's `model_name`: attributes, from their earlier names.
RENAMED: tuple[tuple[tuple[str, ...], dict[str, str]], ...] = (
    (("cjepa_predictor", "cjepa_action_predictor", "relational_predictor", "autoregressive_predictor", "dino_wm"), {"time_codes": "temporal_embedding"}),

    (("lam", "acwm"), {"painter": "video_transformer"}),

    (("rssm", "prm_decoder"), {"draw": "pixel_decoder", "paint": "head"}),
)
# fmt: on


def migrated(details: Mapping[str, Any]) -> Stored:
    stored = Stored(details["model"], deepcopy(details["config"]))
    for migrate in MIGRATIONS:
        migrate(stored)
    return stored


def renamed_weights(model: str, weights: Mapping[str, T]) -> dict[str, T]:
    names = {old: new for models, pairs in RENAMED if model in models for old, new in pairs.items()}
    return {
        ".".join(names.get(part, part) for part in key.split(".")): weight
        for key, weight in weights.items()
    }
