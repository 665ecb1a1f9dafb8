"""The parts of the `cdlam` report."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from worldloom.data.store.sequences import SequenceStore
from worldloom.evaluation.latent_actions.clips import SEEDED_IN
from worldloom.evaluation.latent_actions.conditions import CONDITIONS
from worldloom.evaluation.measures import rank_correlation
from worldloom.recipes.cdlam.paths import NO_LATENTS, NO_POLICIES, NO_STAGE_3, ROLLOUTS, SCORES
from worldloom.recipes.cdlam.results import (
    has_stage_3,
    headline,
)
from worldloom.recipes.runs import read_runs
from worldloom.report.page import Figure, Part, score_cell
from worldloom.report.pictures import PANEL_HEIGHT, scatter_chart, side_by_side, tinted, with_tracks
from worldloom.report.tables import Table

CLIP_FPS = 5
MAX_VIDEO_FRAMES = 160
ABOUT = {
    2: "The world model is driven by the latents that its LAM reads from the true clip (own), or "
    "from another clip (own transferred).",
    3: "The world model is driven by the robot's commands, through the bridge. Zero is scored "
    "against a still video, halved and doubled against the true motion scaled alike, and shuffled "
    "reorders the clip's own commands in time.",
}

LAMS = {
    "cdlam": "the paper's network, which is DreamDojo's",
    "layered": "ours: layered",
    "flow": "none that is trained: optical flow",
    "features": "none that is trained: the change in DINOv2's features",
    "checkpoint": "a checkpoint, as it is",
    "table": "latents from a table",
}
ACWMS = {
    "cdlam": "the paper's, with a video transformer as its decoder",
    "warping": "ours: it warps the first frame along a dense flow",
    "layered": "ours: it moves rigid layers of the first frame",
}


def models_part(systems: Mapping[str, Sequence[str]], with_lam: list[str]) -> Part:
    """`systems` has each arm's LAM and world model."""
    rows = [
        [arm, LAMS.get(lam, f"yours: {lam}") if arm in with_lam else "none", ACWMS[acwm]]
        for arm, (lam, acwm) in systems.items()
    ]
    text = [
        "The paper's world model has 2 billion weights, so one of ours may stand in for it. "
        "Results with a layered model neither confirm nor refute the paper's."
    ]
    return Part("Models", text, [Table(["arm", "LAM", "world model"], rows)])


def _shown(clips: SequenceStore, stage: int, count: int) -> list[dict[str, Any]]:
    """The first clip of each of the first videos. Those with a handled object go first."""
    firsts = [c for c in clips.records if c[f"donor_stage{stage}"] and not c["rank"]]
    return sorted(firsts, key=lambda clip: not clips.has(clip["name"], "object"))[:count]


def rollout_part(
    results: pd.DataFrame, clips: SequenceStore, arms: list[str], seed: int, count: int
) -> Part:
    condition, stage = headline(results)
    scores = read_runs(SCORES, "scores.parquet", arms, [seed])
    fdces = scores[scores.condition == condition].set_index(["clip", "arm"]).fdce
    figures = []
    for name in (clip["name"] for clip in _shown(clips, stage, count)):
        shown = [(clips.sequence(name, "frames")[:], clips.sequence(name, "tracks"))] + [
            (
                SequenceStore(ROLLOUTS / f"{arm}-{seed}", "rollouts").sequence(name, condition)[:],
                SequenceStore(SCORES / f"{arm}-{seed}/tracks", "tracks").sequence(name, condition),
            )
            for arm in arms
        ]
        panels = []
        for video, tracks in shown:
            points = tracks[:][SEEDED_IN["fdce"]]
            plain, tracked = (
                np.stack(list(with_tracks(video, p))) for p in (points[:, :0], points)
            )
            panels.append(np.concatenate([plain, tracked], 1))
        labels = [
            f"{arm} ({'no usable track' if np.isnan(fdce) else f'{fdce:.2f}'})"
            for arm, fdce in fdces[name].items()
        ]
        uri = side_by_side(panels, CLIP_FPS, 2 * PANEL_HEIGHT)
        figures.append(Figure(uri, f"{name}: truth, {', '.join(labels)}"))
    legend = (
        f"Test clips of Stage {stage}: the truth, then each arm's video with its FDCE. Below each "
        "are its tracks."
    )
    return Part("Rollouts", [], figures=figures, legend=legend)


def stage_part(results: pd.DataFrame, arms: list[str], stage: int) -> Part:
    if stage == 3 and not has_stage_3(results):
        return Part("Stage 3", [NO_STAGE_3])
    if not arms:
        return Part(f"Stage {stage}", [NO_LATENTS])
    clips = results[results[f"stage{stage}"]]
    scores = {
        "lost": "share of points lost",
        "fdce_true_mask": "FDCE on true masks",
        "body_error": "error of the body",
        "object_error": "error of the handled object",
        "psnr": "PSNR",
        "foreground_psnr": "foreground PSNR",
        "ssim": "SSIM",
        "lpips": "LPIPS",
    }
    scores = {
        key: title for key, title in scores.items() if f"{headline(results)[0]}_{key}" in clips
    }
    systems = [
        (name, arm, arm) for name, c in CONDITIONS.items() if c.stage == stage for arm in arms
    ]
    rows = []
    for condition, arm, label in [*systems, (f"still_stage{stage}", arms[0], "frozen frame")]:
        if (column := f"{condition}_fdce") in clips:
            fdces = clips[column][clips.arm == arm]
            rows.append([
                condition.partition("_stage")[0].replace("_", " "), label,
                score_cell(clips, arm, column),
                f"{fdces.median():.3g}", f"{fdces.isna().sum()} of {len(fdces)}",
                *(score_cell(clips, arm, f"{condition}_{key}") for key in scores),
            ])  # fmt: skip
    header = ["actions", "arm", "FDCE", "median", "no usable track", *scores.values()]
    text = [
        f"{ABOUT[stage]} FDCE is in the model's pixels. A point that is lost in a generated "
        "video is penalised. An episode's score is the mean of its clips'. Clips whose reference "
        "has no usable track are in no mean."
    ]
    return Part(f"Stage {stage}", text, [Table(header, rows)])


def breakdown_part(results: pd.DataFrame, arms: list[str]) -> Part:
    condition, stage = headline(results)
    columns = [f"{condition}_psnr", f"{condition}_fdce"]
    clips = results[results[f"stage{stage}"]]
    rows = [
        [primitive, *(score_cell(group, arm, columns[1]) for arm in arms), group.episode.nunique()]
        for primitive, group in clips.groupby("primitive")
    ]
    points = {arm: clips[clips.arm == arm][columns].dropna().to_numpy() for arm in arms}
    caption = "A point is an episode."
    if np.isfinite(correlation := clips[columns].corr(min_periods=3).iloc[0, 1]):
        caption += f" PSNR explains {correlation**2:.0%} of the variance of FDCE."
    chart = Figure(scatter_chart(points, "PSNR (dB)", "FDCE (pixels)"), caption)
    return Part(
        f"Stage {stage} FDCE by primitive, and against PSNR",
        [],
        [Table(["first clip's primitive", *arms, "episodes"], rows)],
        [chart],
    )


def policies_part(results: pd.DataFrame, outcomes: pd.DataFrame | None, arms: list[str]) -> Part:
    if outcomes is None:
        return Part("Ranking policies", [NO_POLICIES])
    means = outcomes.groupby(["arm", "skill"])[["true", "imagined"]].mean()
    true = means.true[arms[0]]
    rows = [["simulator", *(f"{distance:.3f}" for distance in true), "", "", ""]] + [
        [
            arm,
            *(f"{distance:.3f}" for distance in means.imagined[arm]),
            f"{rank_correlation(true, means.imagined[arm]):.2f}",
            *(score_cell(results, arm, f"{kind}_correlation") for kind in ("rank", "other_scene")),
        ]
        for arm in arms
    ]
    header = [
        "",
        *(f"skill {skill:g}" for skill in true.index),
        "rank correlation of these means",
        "within a scene",
        "with another scene's outcomes",
    ]
    points = {arm: outcomes[outcomes.arm == arm][["true", "imagined"]].to_numpy() for arm in arms}
    chart = Figure(
        scatter_chart(points, "in the simulator", "in the world model"),
        "A point is a policy in a scene.",
    )
    text = [
        "Scripted policies carry a block to the bowl. Those with less skill aim worse, and may let "
        "go on the way. The outcome is the block's last distance from the bowl, in frame widths. "
        "In the world model it is read by tracking the block."
    ]
    return Part("Ranking policies", text, [Table(header, rows)], [chart])


def labels_part(
    results: pd.DataFrame,
    videos: SequenceStore,
    masks: SequenceStore,
    pairs: Mapping[str, int],
    count: int,
) -> Part:
    figures = []
    tested = pd.DataFrame(videos.records).query("split == 'test'")
    for name, fps in tested.iloc[tested.groupby("source").cumcount().argsort(stable=True)][
        ["name", "fps"]
    ].to_numpy()[:count]:
        mask = masks.sequence(name, "masks")[:MAX_VIDEO_FRAMES]
        frames = videos.sequence(name, "frames")[: len(mask)]
        overlay = np.where(mask[..., None], tinted(frames, 2 * mask), frames)
        figures.append(Figure(side_by_side([frames, overlay], fps), name))
    text = [
        f"{len(masks.records)} of {len(videos.records)} videos have masks. These are the first "
        "test videos."
    ]
    if iou := score_cell(results, results.arm.iloc[0], "mask_iou"):
        error = score_cell(results, results.arm.iloc[0], "tracker_error")
        text.append(
            f"Against the simulator, the masks' IoU is {iou}. The tracker is {error} pixels off "
            "the true "
            "tracks, over up to 49 frames: that is FDCE's noise floor."
        )
        if search := score_cell(results, results.arm.iloc[0], "object_search_error"):
            text.append(f"In the true clips, the handled object is found {search} pixels off.")
    else:
        text.append("The sources have no true masks or tracks, so neither is graded.")
    used = {name: number for name, number in pairs.items() if number}
    return Part(
        "Masks, tracks and verbs",
        text,
        [Table(["", *used], [["frame pairs", *used.values()]])],
        figures,
    )
