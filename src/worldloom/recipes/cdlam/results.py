"""Gathering every arm's scores into one table, the claims and the headline metrics."""

from dataclasses import replace

import pandas as pd

from worldloom.recipes.cdlam.paths import (
    ADAPTED,
    AUDITS,
    BRIDGES,
    LAMS,
    NO_POLICIES,
    NO_STAGE_3,
    POLICIES,
    SCORES,
)
from worldloom.recipes.runs import read_runs
from worldloom.stats.claims import Claims, Scores
from worldloom.stats.ranks import rank_correlation
from worldloom.store.folders import read_json
from worldloom.store.sequences import SequenceStore

KEY = ["arm", "seed", "episode"]
GRADES = ["mask_iou", "tracker_error"]


def read_outcomes(arms: list[str], seeds: list[int]) -> pd.DataFrame | None:
    tried = (POLICIES / f"{arms[0]}-{seeds[0]}/outcomes.parquet").is_file()
    return read_runs(POLICIES, "outcomes.parquet", arms, seeds) if tried else None


def scene_correlations(outcomes: pd.DataFrame) -> pd.DataFrame:
    """By arm, seed and scene, the `rank_correlation` of imagined and true outcomes over policies.

    The `other_scene_correlation` gives a scene the outcomes that were imagined for the next. It is
    how far knowing a policy's skill, and nothing of what it did, would go.
    """
    rows = []
    for (arm, seed), run in outcomes.groupby(KEY[:2], sort=False):
        scenes = [scene for _, scene in run.groupby("episode", sort=False)]
        for scene, other in zip(scenes, scenes[1:] + scenes[:1], strict=True):
            found = (rank_correlation(scene.true, given.imagined) for given in (scene, other))
            rows.append([arm, seed, scene.episode.iloc[0], *found])
    return pd.DataFrame(rows, columns=[*KEY, "rank_correlation", "other_scene_correlation"])


def _efforts(arms: list[str], seeds: list[int], stage_3: bool) -> pd.DataFrame:
    """How much data and training each run had."""
    return pd.DataFrame(
        {"arm": arm, "seed": seed}
        | read_json(LAMS / f"{arm}-{seed}/effort.json")
        | (read_json(ADAPTED / f"{arm}-{seed}/effort.json") if stage_3 else {})
        for arm in arms
        for seed in seeds
    )


def results_table(clips: SequenceStore, arms: list[str], seeds: list[int]) -> pd.DataFrame:
    """One row for each arm, seed and test episode or scene. Scores are in `<condition>_<score>`."""
    scores = read_runs(SCORES, "scores.parquet", arms, seeds)
    wide = scores.pivot(index=KEY, columns="condition")
    wide.columns = [f"{condition}_{score}" for score, condition in wide.columns]
    # A condition's FDCE stays even where every clip failed, so that the failures are counted.
    wide = wide.loc[:, wide.notna().any() | wide.columns.str.endswith("_fdce")]
    results = read_runs(AUDITS, "audit.parquet", arms, seeds).join(wide, on=KEY)
    if has_stage_3(results):
        results = results.merge(read_runs(BRIDGES, "fit.parquet", arms, seeds), "left", KEY)
    about = pd.DataFrame(clips.records).set_index("name")
    about = about.assign(stage2=about.donor_stage2.notna(), stage3=about.donor_stage3.notna())
    results = results.join(about[["primitive", "stage2", "stage3", *GRADES]], on="episode")
    if (outcomes := read_outcomes(arms, seeds)) is not None:
        scenes = scene_correlations(outcomes).assign(stage2=False, stage3=False)
        results = pd.concat([results, scenes], ignore_index=True)
    return results.merge(_efforts(arms, seeds, has_stage_3(results)), "left", KEY[:2])


def has_stage_3(results: pd.DataFrame) -> bool:
    return "recorded_fdce" in results


def headline(results: pd.DataFrame) -> tuple[str, int]:
    """The condition and stage that the main claims are about."""
    return ("recorded", 3) if has_stage_3(results) else ("own", 2)


def judge_claims(results: pd.DataFrame, arm: str) -> Claims:
    claims, (condition, stage) = Claims(), headline(results)
    fdce, named = f"{condition}_fdce", f"Stage {stage} FDCE"

    def against(id: str, column: str, name: str) -> None:
        control = replace(Scores.of(results, arm, column), name=name)
        claims.add(f"cdlam.{id}", named, "lower", Scores.of(results, arm, fdce), control)

    def against_baseline(id: str, column: str, metric: str) -> None:
        if arm == "baseline":
            claims.left_out[f"cdlam.{id}"] = "There is no arm but the baseline."
        else:
            sides = (Scores.of(results, name, column) for name in (arm, "baseline"))
            claims.add(f"cdlam.{id}", metric, "lower", next(sides), next(sides))

    against("beats_still", f"still_stage{stage}_fdce", "frozen frame")
    against_baseline("debiasing_lowers_fdce", fdce, named)
    if stage == 3:
        against("follows_actions", "shuffled_fdce", "shuffled actions")
        against_baseline("debiasing_lowers_stage2_fdce", "own_fdce", "Stage 2 FDCE")
        against_baseline("zero_action", "zero_fdce", "FDCE under zero actions")
    else:
        claims.left_out |= dict.fromkeys(["cdlam.follows_actions", "cdlam.zero_action"], NO_STAGE_3)
    transferred = "transferred_fdce" if stage == 3 else "own_transferred_fdce"
    against_baseline("transfer", transferred, f"{named} with another clip's actions")
    against_baseline("camera_shift", "camera_shift", "response to a camera shift")
    if "rank_correlation" in results:
        other = replace(
            Scores.of(results, arm, "other_scene_correlation"), name="another scene's outcomes"
        )
        claims.add(
            "cdlam.ranks_policies",
            "rank correlation with the simulator",
            "higher",
            Scores.of(results, arm, "rank_correlation"),
            other,
        )
    else:
        claims.left_out["cdlam.ranks_policies"] = NO_POLICIES
    return claims


def metrics(results: pd.DataFrame, arms: list[str], main: str) -> dict[str, object]:
    """Test figures: the labels' and the main arm's at the top level, other arms' below."""
    condition, stage = headline(results)
    audited = [
        "zero_response",
        "camera_shift",
        "shortcut_leakage",
        "participation_ratio",
        "bridge_r2",
        "embodiment",
        "rank_correlation",
    ]
    columns = {name: name for name in audited} | {
        "fdce": f"{condition}_fdce",
        "fdce_true_mask": f"{condition}_fdce_true_mask",
        "fdce_still": f"still_stage{stage}_fdce",
        "fdce_stage2": "own_fdce",
        "psnr": f"{condition}_psnr",
    }

    def of(arm: str) -> dict[str, float]:
        scores = {name: Scores.of(results, arm, column) for name, column in columns.items()}
        found = {name: s.estimate().value for name, s in scores.items() if not s.values.empty}
        fdces = results[(results.arm == arm) & results[f"stage{stage}"]][columns["fdce"]]
        median = {"fdce_median": float(fdces.median())} if fdces.notna().any() else {}
        return found | median | {"unscored_clips": int(fdces.isna().sum())}

    grades = results[GRADES].astype(float).mean().dropna().to_dict()
    return grades | of(main) | {"arms": {arm: of(arm) for arm in arms if arm != main}}
