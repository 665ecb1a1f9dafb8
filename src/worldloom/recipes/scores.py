"""Reading a named score from any recipe's results table."""

from dataclasses import replace

import pandas as pd

from worldloom.stats.claims import Scores
from worldloom.stats.settings import settings_of


def scores_of(results: pd.DataFrame, arm: str, score: str) -> Scores:
    """By episode and seed. They are empty where the arm has no such score."""
    return replace(_values(results, arm, score), settings=settings_of(results, arm, score))


def _values(results: pd.DataFrame, arm: str, score: str) -> Scores:
    if f"{score}_right" in results:
        return Scores.of(results, arm, f"{score}_right", per=f"{score}_total")
    if score not in results:
        return Scores.of(results.head(0), arm, score)
    # A row may hold a list by step, and an episode several rows.
    rows = results[["arm", "seed", "episode", score]].explode(score).astype({score: float})
    totals = rows.groupby(["arm", "seed", "episode"])[score].agg(["sum", "count"]).reset_index()
    return Scores.of(totals, arm, "sum", per="count")
