"""How far ahead a model is any use, and how its error grows."""

from collections.abc import Sequence

import numpy as np

from worldloom.stats.bootstrap import Estimate

FLOOR_STEP = 3  # at which a model must beat its controls

FLAT_SHARE = 0.9


def useful_horizon(differences: Sequence[Estimate]) -> int:
    """The last step up to which the interval of the model's error less copying's stays below 0."""
    return next(
        (step for step, d in enumerate(differences) if d.high is None or d.high >= 0),
        len(differences),
    )


def flattening_step(errors: np.ndarray) -> int:
    """The first step, from 1, at which an error curve reaches 90% of its last quarter's mean."""
    return int(np.argmax(errors >= FLAT_SHARE * errors[-max(1, len(errors) // 4) :].mean())) + 1


def growth_constants(
    distance: np.ndarray, one_step: np.ndarray, inherited: np.ndarray
) -> tuple[float, float]:
    """The paper's ε and L, from mean latent distances by step.

    ε is the largest error of one step from true states. L is the largest ratio of the error that a
    step `inherited` to the `distance` of the step before.
    """
    return float(one_step.max()), float((inherited[1:] / np.maximum(distance[:-1], 1e-12)).max())


def error_bound(epsilon: float, lipschitz: float, steps: int) -> np.ndarray:
    """ε (Lⁿ - 1) / (L - 1), for n from 1."""
    return epsilon * np.cumsum(lipschitz ** np.arange(steps, dtype=float))
