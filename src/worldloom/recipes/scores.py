"""Reading a named score from any recipe's results table."""

import pandas as pd

from worldloom.stats.claims import Scores


def scores_of(results: pd.DataFrame, arm: str, score: str) -> Scores:
    """By episode and seed. They are empty where the arm has no such score."""
    if f"{score}_right" in results:
        return Scores.of(results, arm, f"{score}_right", per=f"{score}_total")
    if score not in results:
        return Scores.of(results.head(0), arm, score)
    # A row may hold a list by step, and an episode several rows.
    rows = results[["arm", "seed", "episode", score]].explode(score).astype({score: float})
    totals = rows.groupby(["arm", "seed", "episode"])[score].agg(["sum", "count"]).reset_index()
    return Scores.of(totals, arm, "sum", per="count")
