"""`worldloom compare`: paired differences between the results of two DVC revisions."""

import io
from collections.abc import Iterator

import pandas as pd
from dvc.api import DVCFileSystem
from dvc.exceptions import DvcException
from ruamel.yaml import YAML

from worldloom.errors import WorldloomError
from worldloom.recipes.scores import scores_of
from worldloom.stats.claims import Better, Claims

# The output that fixes each recipe's test items. Names alone would not: seeds reuse them.
TEST_DATA = {
    "reason": "data/reason/decoded",
    "plan": "data/plan/goals",
    "cdlam": "data/cdlam/clips",
    "prm": "data/prm/play",
}
# Scores that mean the same in any two runs. Errors in slots or latents do not.
SCORES: dict[str, Better] = {
    "descriptive": "higher",
    "predictive_per_question": "higher",
    "counterfactual_per_question": "higher",
    "overall": "higher",
    "influence_auroc": "higher",
    "edited_error": "lower",
    "strict_any": "higher",
    "block_any": "higher",
    "recorded_fdce": "lower",
    "own_fdce": "lower",
    "zero_response": "lower",
    "rank_correlation": "higher",
    "model_changed_l2": "lower",
}
VERDICTS = {"supported": "B is better", "refuted": "A is better", "inconclusive": "inconclusive"}


def _results(revision: str) -> dict[str, tuple[pd.DataFrame, str | None]]:
    """For each recipe that was built, its results and the hash of its test data."""
    try:
        files = DVCFileSystem(rev=None if revision == "workspace" else revision)
        stages = YAML(typ="safe").load(files.read_bytes("/dvc.lock"))["stages"].values()
        hashes = {out["path"]: out.get("md5") for stage in stages for out in stage.get("outs", ())}
        return {
            recipe: (pd.read_parquet(io.BytesIO(files.read_bytes(f"/{path}"))), hashes.get(data))
            for recipe, data in TEST_DATA.items()
            if (path := f"reports/{recipe}/results.parquet") in hashes
        }
    except FileNotFoundError as error:
        raise WorldloomError(
            f"{revision}: has no {error.filename or error}. Commit dvc.lock, or run `dvc pull`."
        ) from None
    except DvcException as error:
        raise WorldloomError(f"{revision}: {error}") from None


def _rows(recipe: str, first: pd.DataFrame, second: pd.DataFrame) -> Iterator[dict[str, object]]:
    seeds = list(set(first.seed) & set(second.seed))
    if not seeds:
        raise WorldloomError(f"{recipe}: the two runs have no training seed in common")
    first, second, claims = first[first.seed.isin(seeds)], second[second.seed.isin(seeds)], Claims()
    for arm in first.arm[first.arm.isin(second.arm)].unique():
        for score, better in SCORES.items():
            claims.add(
                arm, score, better, scores_of(second, arm, score), scores_of(first, arm, score)
            )
    for claim in claims.judged:
        interval = "" if claim.low is None else f"[{claim.low:+.3g}, {claim.high:+.3g}]"
        yield {
            "recipe": recipe, "arm": claim.id, "score": claim.metric,
            "A": f"{claim.control.value:.4g}", "B": f"{claim.treatment.value:.4g}",
            "B - A": f"{claim.difference:+.3g}", "95% interval": interval,
            "episodes": claim.n, "seeds": claim.seeds, "verdict": VERDICTS[claim.verdict],
        }  # fmt: skip


def compare_revisions(first: str, second: str) -> str:
    before, after = _results(first), _results(second)
    rows: list[dict[str, object]] = []
    for recipe in (recipe for recipe in before if recipe in after):
        if before[recipe][1] != after[recipe][1]:
            raise WorldloomError(
                f"{first} and {second} were tested on different items ({TEST_DATA[recipe]} "
                "differs), so their results cannot be paired"
            )
        rows += _rows(recipe, before[recipe][0], after[recipe][0])
    if not rows:
        raise WorldloomError(f"{first} and {second} have no arm with comparable results in common")
    one_seed = "\nWith one seed, training variance is not covered." * any(
        row["seeds"] == 1 for row in rows
    )
    return pd.DataFrame(rows).to_string(index=False) + one_seed
