"""Wilson's 95% interval for a success rate."""

from scipy.stats import binomtest

from worldloom.stats.bootstrap import Estimate


def wilson(rate: float, trials: int) -> Estimate:
    interval = binomtest(round(rate * trials), trials).proportion_ci(method="wilson")
    return Estimate(rate, min(rate, float(interval.low)), max(rate, float(interval.high)))
