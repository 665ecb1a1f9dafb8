"""One system's scores by episode and training seed, and differences between two systems'."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from worldloom.evaluation.intervals import Estimate, Mean, Spread, dunnett_widening, mean_of
from worldloom.evaluation.settings import Settings, differing, settings_of


@dataclass(frozen=True)
class Scores:
    """One system's `values`, episodes by training seeds, how much each episode counts, and the
    `settings` of the test that gave them.

    `peers` has the spread by seed of every arm of its study or sweep, if it is part of one.
    `share` is what the values have been multiplied by.
    """

    name: str
    values: pd.DataFrame
    weights: pd.Series
    settings: Settings = field(default_factory=dict)
    peers: Sequence[Spread] = ()
    share: float = 1

    @classmethod
    def of(cls, results: pd.DataFrame, arm: str, column: str, per: str | None = None) -> "Scores":
        """An arm's `column` of a results table, or with `per` the pooled ratio of two columns."""
        settings = settings_of(results, arm, column)
        if column not in results:
            results = results.assign(**{column: np.nan})
        rows = results[(results.arm == arm) & results[column].notna()]
        rows = rows.assign(weight=rows[per] if per else 1.0).query("weight > 0")
        rows = rows.assign(value=rows[column] / rows.weight)
        values = rows.pivot(index="episode", columns="seed", values="value").dropna()
        return cls(arm, values, rows.groupby("episode").weight.first()[values.index], settings)

    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return self.values.to_numpy(float).T, self.weights.to_numpy(float)

    def times(self, share: float) -> "Scores":
        """As a control that must be beaten by a margin."""
        name = self.name if share == 1 else f"{self.name} times {share}"
        return replace(self, name=name, values=share * self.values, share=share)

    def best_seed(self, lower_is_better: bool = True) -> "Scores":
        """As a control: the training that scored best stands for each of them."""
        if self.values.shape[1] < 2:
            return self
        totals = self.values.mul(self.weights, axis=0).sum()
        best = self.values[totals.idxmin() if lower_is_better else totals.idxmax()]
        values = self.values.apply(lambda _: best)
        return replace(self, name=f"the best seed of {self.name}", values=values)

    def estimate(self) -> Estimate:
        return mean_of(*self._arrays(), arms=self.peers).interval()

    def minus(self, control: "Scores") -> Mean:
        """The two must have the same episodes and seeds."""
        theirs = control.values.reindex_like(self.values)
        if control.values.shape != theirs.shape or theirs.isna().any(axis=None):
            raise ValueError(f"{self.name} and {control.name} are not paired")
        return mean_of(*self._arrays(), theirs.to_numpy(float).T, self.peers)

    def among(self, arms: Iterable["Scores"]) -> "Scores":
        """With its peers: those of these `arms` that had its test. It should be one of them."""
        alike = (arm for arm in arms if not differing({"a": self.settings, "b": arm.settings}))
        return replace(self, peers=[Spread.of(*arm._arrays()) for arm in alike])


def paired(first: Scores, second: Scores) -> tuple[Scores, Scores, int]:
    """The two on the episodes that both have a score for, and how many others there are."""
    if first.values.empty or second.values.empty:
        return first, second, 0
    differences = first.values - second.values
    both = differences.dropna().index
    kept = (replace(s, values=s.values.loc[both], weights=s.weights[both]) for s in (first, second))
    return next(kept), next(kept), len(differences) - len(both)


def table_widening(comparisons: Iterable[tuple[Scores, Scores]]) -> float:
    """The factor on each interval of treatment less control, with which all hold at once."""
    pairs = [paired(*sides)[:2] for sides in comparisons]
    pairs = [(a, b) for a, b in pairs if len(a.values) > 1 and len(b.values) > 1]
    if len(pairs) < 2:
        return 1
    cells = pd.concat([(a.values - b.values).stack() for a, b in pairs], axis=1).astype(float)
    correlations = cells.corr().fillna(0).to_numpy(copy=True)
    np.fill_diagonal(correlations, 1)
    return dunnett_widening(correlations, min(a.minus(b).episode_freedom for a, b in pairs))
