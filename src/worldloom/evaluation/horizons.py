"""Whether latents still tell moments apart, and how far ahead a model is any use."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from worldloom.evaluation.intervals import Estimate

FLOOR_STEP = (
    3  # at which a model's latents must beat its controls', and the paper's reach new games
)
PIXEL_STEP = 5  # at which the paper compares decoded frames
STATE_STEP = 15  # the paper's horizon in known games
LATEST_START = 5  # of a horizon. Before it, a probe's own error may exceed how far anything moved.

FLAT_SHARE = 0.9

# Under any of these a model is collapsed. At this spread, two random frames of a game have a cosine
# error of 0.0025, so that predicting nothing at all would look excellent.
MIN_SPREAD = 0.05
MIN_RANK = 2.0
MIN_WITHIN_SHARE = 0.01


def state_step(steps: int) -> int:
    """The one at which positions are compared, in rollouts of so many."""
    return min(STATE_STEP, steps)


def useful_horizon(*differences: Sequence[Estimate]) -> int:
    """The end of the first run of steps in which a model beats every control, if it starts early.

    Each sequence has, by step, the interval of the model's error less one control's.
    """
    by_step = zip(*differences, strict=True)
    wins = [all(d.high is not None and d.high < 0 for d in own) for own in by_step]
    if True not in wins[:LATEST_START]:
        return 0
    return [*wins, False].index(False, wins.index(True))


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


@dataclass(frozen=True)
class Health:
    """Of latents scaled to length 1: their RMS distance from their game's mean; the effective rank
    of those offsets, averaged over games; and the share of all variance that lies within games."""

    spread: float
    effective_rank: float
    within_game_share: float

    @property
    def collapsed(self) -> bool:
        return (
            self.spread < MIN_SPREAD
            or self.effective_rank < MIN_RANK
            or self.within_game_share < MIN_WITHIN_SHARE
        )


def unit(latents: np.ndarray) -> np.ndarray:
    return latents / np.maximum(
        np.linalg.norm(latents.astype(float), axis=-1, keepdims=True), 1e-12
    )


def effective_rank(rows: np.ndarray) -> float:
    """The exponential of the entropy of the normalised singular values. 0 if there are none."""
    values = np.linalg.svd(rows, compute_uv=False)
    shares = values[values > 1e-9] / max(values.sum(), 1e-9)
    return float(np.exp(-(shares * np.log(shares)).sum())) if len(shares) else 0.0


def health(latents: Mapping[str, np.ndarray]) -> Health:
    """From each game's latents (n, D)."""
    games = [unit(rows) for rows in latents.values()]
    within = np.mean([rows.var(0).sum() for rows in games])
    between = np.var([rows.mean(0) for rows in games], 0).sum()
    rank = np.mean([effective_rank(rows - rows.mean(0)) for rows in games])
    return Health(float(np.sqrt(within)), float(rank), float(within / max(within + between, 1e-12)))
