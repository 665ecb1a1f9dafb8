"""One arm against itself under other seeds: how often noise alone gives a verdict."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations

import pandas as pd

from worldloom.pipeline.arms import TWIN
from worldloom.recipes.papers import Column
from worldloom.recipes.scores import scores_of
from worldloom.report.findings import bar_of
from worldloom.report.page import Part, Table, with_interval
from worldloom.stats.bootstrap import Estimate
from worldloom.stats.claims import TRAINING_SEEDS, Better, Claims, Scores


def one_seed_verdicts(arm: Scores, twin: Scores, better: Better) -> tuple[int, int]:
    """Of all pairs of single runs: how many get a verdict from their episodes, and their number."""
    runs = [
        replace(scores, values=scores.values[[seed]].set_axis([0], axis=1))
        for scores in (arm, twin)
        for seed in scores.values
    ]
    claims = Claims()
    for number, pair in enumerate(combinations(runs, 2)):
        claims.add(str(number), "", better, *pair)
    return sum(claim.verdict != "inconclusive" for claim in claims.judged), len(claims.judged)


def noise_parts(
    results: pd.DataFrame, columns: Mapping[str, Column], comparisons: int
) -> list[Part]:
    """For each twin in the results, a row for each score. It is judged as the study's rows are."""
    rows = []
    arms = list(results.arm.unique())
    for twin in (arm for arm in arms if arm.endswith(TWIN) and arm.removesuffix(TWIN) in arms):
        for name, column in columns.items():
            again, first = (
                scores_of(results, arm, name) for arm in (twin, twin.removesuffix(TWIN))
            )
            claims = Claims(comparisons=comparisons)
            claims.add(name, column.title, column.better or "lower", again, first, TRAINING_SEEDS)
            for claim in claims.judged:
                difference = Estimate(claim.difference, claim.low, claim.high)
                rows.append([
                    f"{first.name}: {column.title}",
                    with_interval(difference, f"+{column.format}", 100 if column.percent else 1),
                    bar_of(claim),
                    claim.verdict,
                    "{} of {}".format(*one_seed_verdicts(first, again, claim.better)),
                ])  # fmt: skip
    header = ["", "difference", "worse | better", "verdict", "pairs of single runs with a verdict"]
    text = [
        "The same arm, trained again under other seeds. A verdict here comes from noise alone. The "
        "last column shows how often two single runs would get one, from their episodes."
    ]
    return [Part("Noise", text, [Table(header, rows)])] if rows else []
