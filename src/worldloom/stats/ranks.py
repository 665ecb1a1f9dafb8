"""Scores that depend on order alone."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike


def auroc(scores: ArrayLike, positive: ArrayLike) -> float:
    """The chance that a positive outscores a negative, with a tie as half. NaN without both."""
    ranks = pd.Series(np.asarray(scores)).rank().to_numpy()
    positive = np.asarray(positive, bool)
    hits = positive.sum()
    misses = (~positive).sum()
    return (ranks[positive].mean() - (hits + 1) / 2) / misses if hits and misses else np.nan


def rank_correlation(first: ArrayLike, second: ArrayLike) -> float:
    """Spearman's. Values that are all alike rank nothing, and give 0."""
    x, y = (pd.Series(np.asarray(values)).rank().to_numpy() for values in (first, second))
    return float(np.corrcoef(x, y)[0, 1]) if x.std() and y.std() else 0.0
