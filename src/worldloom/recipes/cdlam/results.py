"""Gathering every arm's scores into one table, and the headline metrics."""

import re
from collections.abc import Sequence

import pandas as pd

from worldloom.data.store.folders import read_json, why_skipped
from worldloom.data.store.sequences import SequenceStore
from worldloom.evaluation.latent_actions.clips import PARTS
from worldloom.evaluation.measures import nearly_all, rank_correlation
from worldloom.evaluation.scores import Scores
from worldloom.pipeline.errors import WorldloomError
from worldloom.recipes.cdlam.paths import (
    ADAPTED,
    AUDITS,
    BRIDGES,
    CLONED,
    FEW_LABELS,
    LAMS,
    NO_COMMANDS,
    POLICIES,
    SCORES,
    TRUE_LABELS,
)
from worldloom.recipes.runs import read_runs

KEY = ["arm", "seed", "episode"]
GRADES = ["mask_iou", "tracker_error", "object_search_error"]
CLONING_CONTROLS = {FEW_LABELS: "few_cloning_success", TRUE_LABELS: "true_cloning_success"}
SAME_FDCE = 0.05  # pixels
SAME_LATENT = 0.01  # in a ratio of lengths, or a cosine
COLLAPSED = 1.2  # effective dimensions of the latents, by their participation ratio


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


def cloning_trials(arms: list[str], seeds: list[int]) -> pd.DataFrame | None:
    """By arm, seed and goal, `cloning_success` with that arm's labels, and beside it that with the
    few true labels alone and with all of them."""
    if why_skipped(CLONED / str(seeds[0])):
        return None
    trials = pd.concat(
        pd.read_parquet(CLONED / f"{seed}/trials.parquet").assign(seed=seed) for seed in seeds
    ).astype({"success": float})
    by_labels = trials.pivot(index=KEY[1:], columns="labels", values="success")
    controls = by_labels[list(CLONING_CONTROLS)].rename(columns=CLONING_CONTROLS)
    own = trials[trials.labels.isin(arms)].rename(
        columns={"labels": "arm", "success": "cloning_success"}
    )
    return own[[*KEY, "cloning_success"]].join(controls, on=KEY[1:])


def has_lam(arm: str, seed: int) -> bool:
    return not why_skipped(LAMS / f"{arm}-{seed}")


def _efforts(arms: list[str], seeds: list[int], stage_3: bool) -> pd.DataFrame:
    """How much data and training each run had."""
    return pd.DataFrame(
        {"arm": arm, "seed": seed}
        | (read_json(LAMS / f"{arm}-{seed}/effort.json") if has_lam(arm, seed) else {})
        | (read_json(ADAPTED / f"{arm}-{seed}/effort.json") if stage_3 else {})
        for arm in arms
        for seed in seeds
    )


def latents_are_constant(run: pd.DataFrame) -> bool:
    """Whether a LAM gives still, shifted and true pairs one length of latent, and one direction."""
    if "zero_response" not in run:
        return False
    audited = run.dropna(subset="zero_response")
    responses = audited[["zero_response", "camera_shift_x", "camera_shift_y"]]
    alike = (responses - 1).abs().max(axis=1) <= SAME_LATENT
    # Without captions there is no cosine, and the lengths must tell.
    aligned = audited.preservation.fillna(1) >= 1 - SAME_LATENT
    return nearly_all(alike & aligned) or nearly_all(audited.participation_ratio == 0)


def videos_are_constant(run: pd.DataFrame) -> bool:
    """Whether an ACWM's tracks score as a frozen frame's, or alike under any order of commands."""
    pairs = [
        ["own_fdce", "still_stage2_fdce"],
        ["recorded_fdce", "still_stage3_fdce"],
        ["recorded_fdce", "shuffled_fdce"],
    ]
    gaps = ((run[one] - run[other]).dropna() for one, other in pairs if {one, other} <= set(run))
    return any(nearly_all(gap.abs() <= SAME_FDCE) for gap in gaps)


def with_constant_marks(results: pd.DataFrame) -> pd.DataFrame:
    """Adds `constant_latents`, `constant_videos` and `collapsed`. Each holds for a whole run."""
    results = results.assign(constant_latents=False, constant_videos=False, collapsed=False)
    for _, run in results.groupby(KEY[:2]):
        results.loc[run.index, "constant_latents"] = latents_are_constant(run)
        results.loc[run.index, "constant_videos"] = videos_are_constant(run)
        if "participation_ratio" in run:
            results.loc[run.index, "collapsed"] = run.participation_ratio.min() < COLLAPSED
    return results


def scored_arms(arms: list[str], seeds: list[int]) -> list[str]:
    """Without a source that has actions, an arm with no LAM has nothing to be driven by."""
    scored = [arm for arm in arms if not why_skipped(SCORES / f"{arm}-{seeds[0]}")]
    if not scored:
        raise WorldloomError(f"no arm could be scored. {NO_COMMANDS}")
    return scored


def results_table(
    clips: SequenceStore, arms: list[str], seeds: list[int], own: Sequence[str] = ()
) -> pd.DataFrame:
    """One row for each arm, seed and test episode or scene. Scores are in `<condition>_<score>`.

    An episode's score is the mean of its clips'. The `own` arms were trained elsewhere.
    """
    trained = [arm for arm in arms if arm not in own]
    scores = read_runs(SCORES, "scores.parquet", arms, seeds)
    scores = scores.drop(columns="clip").groupby([*KEY, "condition"], sort=False).mean()
    wide = scores.reset_index().pivot(index=KEY, columns="condition")
    wide.columns = [f"{condition}_{score}" for score, condition in wide.columns]
    # A condition's FDCE stays even where every clip failed, so that the failures are counted.
    wide = wide.loc[:, wide.notna().any() | wide.columns.str.endswith("_fdce")]
    with_lam = [arm for arm in trained if has_lam(arm, seeds[0])]
    rows = wide.index.to_frame(index=False)
    rows = rows[~rows.arm.isin(with_lam)]
    if with_lam:
        audits = read_runs(AUDITS, "audit.parquet", with_lam, seeds)
        rows = pd.concat([audits, rows], ignore_index=True) if len(rows) else audits
    results = rows.join(wide, on=KEY)
    if with_lam and has_stage_3(results):
        results = results.merge(read_runs(BRIDGES, "fit.parquet", with_lam, seeds), "left", KEY)
    about = pd.DataFrame(clips.records)
    grades = about.groupby("episode")[GRADES].mean()
    about = about.set_index("name").drop(columns=GRADES).join(grades)
    about = about.assign(stage2=about.donor_stage2.notna(), stage3=about.donor_stage3.notna())
    results = results.join(about[["primitive", "stage2", "stage3", *GRADES]], on="episode")
    if (outcomes := read_outcomes(arms, seeds)) is not None:
        scenes = scene_correlations(outcomes).assign(stage2=False, stage3=False)
        results = pd.concat([results, scenes], ignore_index=True)
    if (trials := cloning_trials(arms, seeds)) is not None and len(trials):
        results = pd.concat([results, trials.assign(stage2=False, stage3=False)], ignore_index=True)
    if trained:
        results = results.merge(_efforts(trained, seeds, has_stage_3(results)), "left", KEY[:2])
    return with_constant_marks(results)


def has_stage_3(results: pd.DataFrame) -> bool:
    return "recorded_fdce" in results


def headline(results: pd.DataFrame) -> tuple[str, int]:
    """The condition and stage that the main claims are about."""
    return ("recorded", 3) if has_stage_3(results) else ("own", 2)


def is_collapsed(results: pd.DataFrame, arm: str) -> bool:
    """With any seed."""
    return "collapsed" in results and bool(results.collapsed[results.arm == arm].any())


def _numbered(results: pd.DataFrame, pattern: str) -> dict[int, str]:
    matches = (re.fullmatch(pattern, column) for column in results.columns)
    return dict(sorted((int(match[1]), match[0]) for match in matches if match))


def action_columns(results: pd.DataFrame) -> dict[int, str]:
    """By an action's number, the column of its read-out's R²."""
    return _numbered(results, r"action_(\d+)_r2")


def label_columns(results: pd.DataFrame) -> dict[int, str]:
    """By a count of labelled episodes, the column of the R² that they teach."""
    return _numbered(results, r"labels_(\d+)_r2")


def metrics(results: pd.DataFrame, arms: list[str], main: str) -> dict[str, object]:
    """Test figures: the labels' and the main arm's at the top level, other arms' below."""
    condition, stage = headline(results)
    audited = [
        "zero_response",
        "camera_shift",
        "shortcut_leakage",
        "participation_ratio",
        "bridge_r2",
        "read_out_r2",
        "embodiment",
        "rank_correlation",
        "release_shift",
        "lam_error",
        "other_z_error",
        "cloning_success",
        *CLONING_CONTROLS.values(),
        *(name for name in results if name.endswith("_r2") and "labels_" in name),
    ]
    columns = {name: name for name in audited} | {
        "fdce": f"{condition}_fdce",
        "fdce_true_mask": f"{condition}_fdce_true_mask",
        "fdce_still": f"still_stage{stage}_fdce",
        "fdce_stage2": "own_fdce",
        "psnr": f"{condition}_psnr",
    }
    for part in PARTS:
        columns[f"{part}_error"] = f"{condition}_{part}_error"
        columns[f"{part}_error_still"] = f"still_stage{stage}_{part}_error"

    def of(arm: str) -> dict[str, float]:
        scores = {name: Scores.of(results, arm, column) for name, column in columns.items()}
        found = {name: s.estimate().value for name, s in scores.items() if not s.values.empty}
        fdces = results[(results.arm == arm) & results[f"stage{stage}"]][columns["fdce"]]
        median = {"fdce_median": float(fdces.median())} if fdces.notna().any() else {}
        latents = (
            {"collapsed": is_collapsed(results, arm)} if "participation_ratio" in found else {}
        )
        return found | median | latents | {"unscored_clips": int(fdces.isna().sum())}

    grades = results[GRADES].astype(float).mean().dropna().to_dict()
    actions = {
        number: Scores.of(results, main, column).estimate().value
        for number, column in action_columns(results).items()
        if has_lam(main, results.seed.iloc[0])
    }
    by_action = {"read_out_r2_by_action": actions} if actions else {}
    return grades | of(main) | by_action | {"arms": {arm: of(arm) for arm in arms if arm != main}}
