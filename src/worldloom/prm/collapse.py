"""Whether latents still tell one moment of a game from another."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

# Under any of these a model is collapsed. At this spread, two random frames of a game have a cosine
# error of 0.0025, so that predicting nothing at all would look excellent.
MIN_SPREAD = 0.05
MIN_RANK = 2.0
MIN_WITHIN_SHARE = 0.01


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
