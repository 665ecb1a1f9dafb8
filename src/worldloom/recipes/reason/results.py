"""Gathering every arm's scores into one table, the claims and the headline metrics."""

from dataclasses import replace

import pandas as pd

from worldloom.cjepa.vqa_scores import MEASURES
from worldloom.recipes.reason.paths import CONTROLS
from worldloom.recipes.runs import main_arm
from worldloom.stats.claims import Better, Claims, Scores
from worldloom.stats.ranks import auroc

# ALOE's training noise alone can open a gap between arms whose inputs are the same.
SEEDS_FOR_MASKING_CLAIM = 3
PREDICTION = [
    "future_error",
    "copy_error",
    "influence_auroc",
    "distance_auroc",
    "edited_error",
    "unedited_error",
]
NO_TRUTH = (
    "It needs test videos with true masks and collisions, and an encoder that gives the colliding "
    "objects a slot each."
)
COUNTS = [f"{measure}_{part}" for measure in MEASURES for part in ("right", "total")]


def results_table(
    errors: pd.DataFrame,
    influences: pd.DataFrame,
    removals: pd.DataFrame,
    counts: dict[tuple[str, int], pd.DataFrame],
) -> pd.DataFrame:
    """One row for each arm or control, seed and test episode.

    `counts` holds the right answers of each that answered questions, as `count_right` gives them.
    """
    key = ["arm", "seed", "episode"]
    results = errors.groupby(key, sort=False)[["error", "copy_error"]].mean()
    results = results.rename(columns={"error": "future_error"})
    if len(influences):
        videos, collide = influences.groupby(key).indices, influences.collide.to_numpy()
        for column, sign in (("influence", 1), ("distance", -1)):
            scores = sign * influences[column].to_numpy()
            results[f"{column}_auroc"] = pd.Series(
                {video: auroc(scores[rows], collide[rows]) for video, rows in videos.items()}
            ).rename_axis(key)
    if len(removals):
        results = results.join(removals.set_index(key).astype(float))
    if counts:
        results = results.join(pd.concat(counts, names=key), how="outer")
    return results.reindex(columns=[*PREDICTION, *COUNTS]).reset_index()


def horizon_curves(errors: pd.DataFrame, arm: str) -> pd.DataFrame:
    """One arm's mean error by horizon, beside copying's."""
    return errors[errors.arm == arm].groupby("horizon")[["error", "copy_error"]].mean()


def accuracy(results: pd.DataFrame, arm: str, measure: str) -> Scores:
    return Scores.of(results, arm, f"{measure}_right", per=f"{measure}_total")


def judge_claims(results: pd.DataFrame, arm: str, no_vqa: str | None) -> Claims:
    claims = Claims()
    copying = replace(Scores.of(results, arm, "copy_error"), name="copy last slots")
    predicting = Scores.of(results, arm, "future_error")
    claims.add("reason.beats_copy", "future slot error", "lower", predicting, copying)
    for name, measure, control, min_seeds in (
        ("uses_video", "descriptive", "question_only", 1),
        (
            "masking_helps_counterfactual",
            "counterfactual_per_question",
            "oc_jepa",
            SEEDS_FOR_MASKING_CLAIM,
        ),
        ("rollout_helps", "predictive_per_question", "no_rollout", 1),
    ):
        if no_vqa or control == arm:
            claims.left_out[f"reason.{name}"] = no_vqa or "There is no masked arm named cjepa."
            continue
        kind, *unit = measure.split("_")
        sides = accuracy(results, arm, measure), accuracy(results, control, measure)
        claims.add(
            f"reason.{name}", " ".join([kind, "accuracy", *unit]), "higher", *sides, min_seeds
        )
    interventions: list[tuple[str, str, Better, str, str, str]] = [
        (
            "influence_finds_collisions",
            "AUROC for coming collisions",
            "higher",
            "influence_auroc",
            "distance_auroc",
            "distance alone",
        ),
        (
            "counterfactual_rollout",
            "pixels from the rerun",
            "lower",
            "edited_error",
            "unedited_error",
            "unedited rollout",
        ),
    ]
    for name, metric, better, column, other, control in interventions:
        if (found := Scores.of(results, arm, column)).values.empty:
            claims.left_out[f"reason.{name}"] = (
                NO_TRUTH + " It also needs a simulator's reruns." * (better == "lower")
            )
        else:
            claims.add(
                f"reason.{name}",
                metric,
                better,
                found,
                replace(Scores.of(results, arm, other), name=control),
            )
    return claims


def metrics(results: pd.DataFrame, grades: pd.DataFrame, arms: list[str]) -> dict[str, object]:
    """Test figures: the slots' and the main arm's at the top level, other systems' below."""

    def of(arm: str) -> dict[str, float]:
        scores = {name: Scores.of(results, arm, name) for name in PREDICTION}
        scores |= {measure: accuracy(results, arm, measure) for measure in MEASURES}
        return {name: s.estimate().value for name, s in scores.items() if not s.values.empty}

    slots = grades[grades.split == "test"].mean(numeric_only=True).dropna().to_dict()
    others = {arm: of(arm) for arm in (*arms, *CONTROLS) if arm != main_arm(arms, "cjepa")}
    return (
        slots
        | of(main_arm(arms, "cjepa"))
        | {"arms": {arm: found for arm, found in others.items() if found}}
    )
