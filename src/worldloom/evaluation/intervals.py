"""95% intervals: for a mean over episodes and training seeds, and for a success rate."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit
from scipy.stats import binomtest

RESAMPLES = 4000
TAIL = 0.025
DRAWS_AT_ONCE = 200_000


@dataclass(frozen=True)
class Estimate:
    """`low` and `high` are None where there is only one episode."""

    value: float
    low: float | None
    high: float | None

    def within(self, least: float, most: float) -> "Estimate":
        """Widening and the seeds' spread can carry an interval past what its score can be."""
        ends = (
            None if end is None else min(most, max(least, end)) for end in (self.low, self.high)
        )
        return Estimate(self.value, *ends)


def estimate(
    values: np.ndarray, weights: np.ndarray | None = None, comparisons: int = 1
) -> Estimate:
    """The mean of `values` (seeds, episodes), with episodes counted by their `weights` above 0.

    Episodes are resampled. A plain percentile interval is too narrow on few episodes, so the
    resamples are widened by the ratio of Student's t to the normal. Three seeds are too few to
    resample at all, so each resample also gets a draw from the t distribution of the seeds' mean.

    For several `comparisons` the tails are divided by their number (Bonferroni), so that all the
    intervals hold at once.
    """
    tail = TAIL / comparisons
    resamples = RESAMPLES * comparisons
    seeds, episodes = values.shape
    weights = np.ones(episodes) if weights is None else weights
    by_seed = np.average(values, axis=1, weights=weights)
    value = float(by_seed.mean())
    if episodes < 2:
        return Estimate(value, None, None)

    rng = np.random.default_rng(0)
    totals = values.mean(0) * weights
    means = []
    for block in np.array_split(range(resamples), 1 + resamples * episodes // DRAWS_AT_ONCE):
        picks = rng.integers(episodes, size=(len(block), episodes))
        means.append(totals[picks].sum(1) / weights[picks].sum(1))
    widening = np.sqrt(episodes / (episodes - 1)) * stdtrit(episodes - 1, tail) / ndtri(tail)
    deviations = widening * (np.concatenate(means) - value)
    if seeds > 1:
        deviations += by_seed.std(ddof=1) / np.sqrt(seeds) * rng.standard_t(seeds - 1, resamples)
    low, high = value + np.quantile(deviations, [tail, 1 - tail])
    return Estimate(value, float(low), float(high))


def wilson(rate: float, trials: int) -> Estimate:
    interval = binomtest(round(rate * trials), trials).proportion_ci(method="wilson")
    return Estimate(rate, min(rate, float(interval.low)), max(rate, float(interval.high)))
