"""Reading a robot's commands from what a video shows, by ridge regression.

The steps around a command tell of it too: a joint lags its target, and an arm leaves the picture.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

# Further steps are averaged in wider spans, which start at these distances.
SPANS = (1, 2, 3, 5, 8, 12, 17, 24, 33, 46)
FOLDS = 4
RIDGES = 10.0 ** np.arange(-5, 2)  # as shares of the inputs' total variance


def _spans(context: int) -> list[tuple[int, int]]:
    return list(pairwise([*(start for start in SPANS if start <= context), context + 1]))


def context_width(width: int, context: int) -> int:
    return width * (1 + 2 * len(_spans(context)))


def in_context(steps: np.ndarray, context: int) -> np.ndarray:
    """Each of the steps (T, D), beside the means of spans after and before it, and then a 1."""
    padded = np.pad(steps.astype(float), ((context, context), (0, 0)), "edge")
    means = [
        np.mean([padded[context + side * k :][: len(steps)] for k in range(near, far)], 0)
        for near, far in _spans(context)
        for side in (1, -1)
    ]
    return np.concatenate([steps, *means, np.ones((len(steps), 1))], 1)


def _solutions(gram: np.ndarray, cross: np.ndarray) -> np.ndarray:
    """Weights (ridges, inputs + 1, outputs) from sums of products. The bias is not shrunk."""
    mean, target = gram[-1, :-1] / gram[-1, -1], cross[-1] / gram[-1, -1]
    values, vectors = np.linalg.eigh(gram[:-1, :-1] - np.outer(gram[-1, :-1], mean))
    rotated = vectors.T @ (cross[:-1] - np.outer(gram[-1, :-1], target))
    shrunk = values.clip(0) + RIDGES[:, None] * max(values.sum(), 1e-12)
    weights = vectors @ (rotated / shrunk[..., None])
    return np.concatenate([weights, (target - mean @ weights)[:, None]], 1)


def fit_reader(episodes: Iterable[tuple[np.ndarray, np.ndarray]], context: int) -> np.ndarray:
    """Weights for `in_context`, from episodes of inputs (T, D) and commands (T, A).

    Each command's ridge is the best when some of these episodes are predicted from the others.
    """
    grams: dict[int, np.ndarray] = {}
    crosses: dict[int, np.ndarray] = {}
    for number, (steps, commands) in enumerate(episodes):
        inputs = in_context(steps, context)
        fold = number % FOLDS
        grams[fold] = grams.get(fold, 0) + inputs.T @ inputs
        crosses[fold] = crosses.get(fold, 0) + inputs.T @ commands
    gram, cross = (np.sum(list(sums.values()), 0) for sums in (grams, crosses))
    errors = np.zeros((len(RIDGES), cross.shape[1]))
    for fold in grams if len(grams) > 1 else ():
        weights = _solutions(gram - grams[fold], cross - crosses[fold])
        errors += (weights * (grams[fold] @ weights - 2 * crosses[fold])).sum(1)
    return np.take_along_axis(_solutions(gram, cross), errors.argmin(0)[None, None], 0)[0]


def explained_shares(guesses: Iterable[np.ndarray], targets: Iterable[np.ndarray]) -> np.ndarray:
    """R² (episodes, D) for each episode's (T, D), with errors as shares of the variance over all
    the episodes. It is NaN for a dimension that does not vary."""
    errors, moments = [], []
    for guess, target in zip(guesses, targets, strict=True):
        target = target.astype(float)
        errors.append(np.square(guess - target).mean(0))
        moments.append([target.mean(0), np.square(target).mean(0)])
    mean, square = np.mean(moments, 0)
    variance = square - mean**2
    return 1 - np.array(errors) / np.where(variance > 1e-10, variance, np.nan)


def mean_share(shares: np.ndarray) -> np.ndarray:
    """Each episode's R², over the dimensions that vary."""
    varies = np.isfinite(shares[0])
    return shares[:, varies].mean(1) if varies.any() else np.full(len(shares), np.nan)
