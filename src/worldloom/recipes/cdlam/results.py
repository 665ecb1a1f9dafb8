"""Gathering every arm's scores into one table, the claims and the headline metrics."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from worldloom.pipeline.errors import WorldloomError
from worldloom.recipes.cdlam.paths import (
    ADAPTED,
    AUDITS,
    BRIDGES,
    LAMS,
    NO_COMMANDS,
    NO_POLICIES,
    NO_STAGE_3,
    POLICIES,
    SCORES,
)
from worldloom.recipes.runs import read_runs
from worldloom.stats.claims import Claims, Scores
from worldloom.stats.constant import constant_doubt, nearly_all
from worldloom.stats.ranks import rank_correlation
from worldloom.store.folders import read_json, why_skipped
from worldloom.store.sequences import SequenceStore

KEY = ["arm", "seed", "episode"]
GRADES = ["mask_iou", "tracker_error"]
SAME_FDCE = 0.05  # pixels
SAME_LATENT = 0.01  # in a ratio of lengths, or a cosine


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
    """Adds `constant_latents` and `constant_videos`, which each hold for a whole run."""
    results = results.assign(constant_latents=False, constant_videos=False)
    for _, run in results.groupby(KEY[:2]):
        results.loc[run.index, "constant_latents"] = latents_are_constant(run)
        results.loc[run.index, "constant_videos"] = videos_are_constant(run)
    return results


def scored_arms(arms: list[str], seeds: list[int]) -> list[str]:
    """Without a source that has actions, a user's world model has nothing to be driven by."""
    scored = [arm for arm in arms if not why_skipped(SCORES / f"{arm}-{seeds[0]}")]
    if not scored:
        raise WorldloomError(f"no arm could be scored. {NO_COMMANDS}")
    return scored


def results_table(
    clips: SequenceStore, arms: list[str], seeds: list[int], own: Sequence[str] = ()
) -> pd.DataFrame:
    """One row for each arm, seed and test episode or scene. Scores are in `<condition>_<score>`.

    The `own` arms were trained elsewhere, so they have no latents, bridge or effort.
    """
    trained = [arm for arm in arms if arm not in own]
    scores = read_runs(SCORES, "scores.parquet", arms, seeds)
    wide = scores.pivot(index=KEY, columns="condition")
    wide.columns = [f"{condition}_{score}" for score, condition in wide.columns]
    # A condition's FDCE stays even where every clip failed, so that the failures are counted.
    wide = wide.loc[:, wide.notna().any() | wide.columns.str.endswith("_fdce")]
    rows = scores[KEY][scores.arm.isin(own)].drop_duplicates()
    if trained:
        audits = read_runs(AUDITS, "audit.parquet", trained, seeds)
        rows = pd.concat([audits, rows], ignore_index=True) if len(rows) else audits
    results = rows.join(wide, on=KEY)
    if trained and has_stage_3(results):
        results = results.merge(read_runs(BRIDGES, "fit.parquet", trained, seeds), "left", KEY)
    about = pd.DataFrame(clips.records).set_index("name")
    about = about.assign(stage2=about.donor_stage2.notna(), stage3=about.donor_stage3.notna())
    results = results.join(about[["primitive", "stage2", "stage3", *GRADES]], on="episode")
    if (outcomes := read_outcomes(arms, seeds)) is not None:
        scenes = scene_correlations(outcomes).assign(stage2=False, stage3=False)
        results = pd.concat([results, scenes], ignore_index=True)
    if trained:
        results = results.merge(_efforts(trained, seeds, has_stage_3(results)), "left", KEY[:2])
    return with_constant_marks(results)


def has_stage_3(results: pd.DataFrame) -> bool:
    return "recorded_fdce" in results


def headline(results: pd.DataFrame) -> tuple[str, int]:
    """The condition and stage that the main claims are about."""
    return ("recorded", 3) if has_stage_3(results) else ("own", 2)


def _judge_own(
    claims: Claims, results: pd.DataFrame, own: str, main: str, needs: list[str]
) -> None:
    """A user's world model against the two floors, and against the main arm."""
    if own not in set(results.arm):
        claims.left_out[f"cdlam.{own}.beats_still"] = NO_COMMANDS
        return
    fdce = Scores.of(results, own, "recorded_fdce")
    floors = {
        f"cdlam.{own}.beats_still": ("still_stage3_fdce", "frozen frame"),
        f"cdlam.{own}.follows_actions": ("shuffled_fdce", "shuffled actions"),
    }
    doubt = constant_doubt(results, "videos", own)
    for id, (column, name) in floors.items():
        control = replace(Scores.of(results, own, column), name=name)
        claims.add(id, "Stage 3 FDCE", "lower", fdce, control, doubt=doubt, kind="floor")
    claims.add(
        f"cdlam.{own}.beats_{main}",
        "Stage 3 FDCE",
        "lower",
        fdce,
        Scores.of(results, main, "recorded_fdce"),
        doubt=constant_doubt(results, "videos", own, main),
        needs=[*needs, *floors],
    )


def judge_claims(results: pd.DataFrame, arm: str, own: Sequence[str] = ()) -> Claims:
    """`arm` is the main one, and `own` names the user's."""
    claims = Claims()
    condition, stage = headline(results)
    fdce, named = f"{condition}_fdce", f"Stage {stage} FDCE"

    moves = ["cdlam.beats_still"]
    floors = [*moves, "cdlam.follows_actions"] if stage == 3 else moves

    def doubt(*arms: str, videos: bool = True) -> str:
        """Videos are made from latents, so constant latents count against them too."""
        of_videos = constant_doubt(results, "videos", *arms) if videos else ""
        return constant_doubt(results, "latents", *arms) or of_videos

    def against(id: str, column: str, name: str) -> None:
        control = replace(Scores.of(results, arm, column), name=name)
        treatment = Scores.of(results, arm, fdce)
        claims.add(
            f"cdlam.{id}", named, "lower", treatment, control, doubt=doubt(arm), kind="floor"
        )

    def against_baseline(id: str, column: str, metric: str, needs: list[str]) -> None:
        if arm == "baseline":
            claims.left_out[f"cdlam.{id}"] = "There is no arm but the baseline."
            return
        claims.add(
            f"cdlam.{id}",
            metric,
            "lower",
            Scores.of(results, arm, column),
            Scores.of(results, "baseline", column),
            doubt=doubt(arm, "baseline", videos=column.endswith("_fdce")),
            kind="paper",
            needs=needs,
        )

    against("beats_still", f"still_stage{stage}_fdce", "frozen frame")
    against_baseline("debiasing_lowers_fdce", fdce, named, floors)
    if stage == 3:
        against("follows_actions", "shuffled_fdce", "shuffled actions")
        against_baseline("debiasing_lowers_stage2_fdce", "own_fdce", "Stage 2 FDCE", moves)
        against_baseline("zero_action", "zero_fdce", "FDCE under zero actions", floors)
    else:
        claims.left_out |= dict.fromkeys(["cdlam.follows_actions", "cdlam.zero_action"], NO_STAGE_3)
    transferred = "transferred_fdce" if stage == 3 else "own_transferred_fdce"
    against_baseline("transfer", transferred, f"{named} with another clip's actions", floors)
    against_baseline("camera_shift", "camera_shift", "response to a camera shift", moves)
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
            doubt=doubt(arm),
            kind="ours",
            needs=floors,
        )
    else:
        claims.left_out["cdlam.ranks_policies"] = NO_POLICIES
    for name in (name for name in own if name != arm):
        _judge_own(claims, results, name, arm, floors)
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
