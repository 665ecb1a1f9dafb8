"""The parts of the `reason` report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from worldloom.cjepa.vqa_scores import MEASURES
from worldloom.perception.encoders import load_segmenter
from worldloom.perception.grade_slots import GRADES
from worldloom.recipes.reason.paths import CONTROLS
from worldloom.recipes.reason.results import accuracy
from worldloom.recipes.runs import main_arm
from worldloom.report.page import Figure, Part, Table, percent, with_interval
from worldloom.report.pictures import line_chart, side_by_side, tinted
from worldloom.stats.bootstrap import Estimate, estimate
from worldloom.stats.claims import Scores
from worldloom.store.sequences import SequenceStore

MAX_VIDEO_FRAMES = 160


def slot_videos(
    checkpoint: Path, episodes: SequenceStore, slots: SequenceStore, count: int
) -> list[Figure]:
    """The first test videos, not chosen ones, beside their slot masks."""
    if (checkpoint / "skipped.json").is_file():
        return []
    encoder, figures = load_segmenter(checkpoint), []
    for record in [record for record in episodes.records if record["split"] == "test"][:count]:
        frames = episodes.sequence(record["name"], "frames")[:MAX_VIDEO_FRAMES]
        found = slots.sequence(record["name"], "slots")[:MAX_VIDEO_FRAMES]
        overlay = tinted(frames, encoder.segment(found, frames.shape[1:3]))
        figures.append(Figure(side_by_side([frames, overlay], record["fps"]), record["name"]))
    return figures


def slots_part(grades: Mapping[str, pd.DataFrame], videos: list[Figure]) -> Part:
    def cell(values: pd.Series) -> str:
        return with_interval(estimate(values.to_numpy()[None])) if values.notna().all() else ""

    tested = {name: table[table.split == "test"] for name, table in grades.items()}
    rows = [
        [name, *(cell(table[grade]) for grade in GRADES), len(table)]
        for name, table in tested.items()
        if len(table)
    ]
    text = ["The first test videos, each beside its slot masks. One colour is one slot."]
    if not videos:
        return Part("Slots", ["Published slots come without their encoder, so they have no masks."])
    if not rows:
        text.append("The source has no true masks for these videos, so the slots are not graded.")
        return Part("Slots", text, figures=videos)
    text.append(
        "Video FG-ARI is 1 when each object keeps a slot of its own for the whole video, and 0 at "
        "chance. Position error is that of a linear probe, in decoded pixels."
    )
    header = [
        "encoder",
        "video FG-ARI",
        "swaps per object",
        "position error",
        "guessing the mean",
        "videos",
    ]
    return Part("Slots", text, [Table(header, rows)], videos)


def prediction_part(
    results: pd.DataFrame, errors: pd.DataFrame, arms: Mapping[str, Mapping[str, Any]]
) -> Part:
    def curve(arm: str, column: str) -> dict[int, Estimate]:
        steps = sorted(set(errors.horizon))
        return {h: Scores.of(errors[errors.horizon == h], arm, column).estimate() for h in steps}

    rows = []
    charts: dict[str, dict[str, dict[int, Estimate]]] = {}
    for name, arm in sorted(
        arms.items(), key=lambda item: item[0] != main_arm(list(arms), "cjepa")
    ):
        scores = (Scores.of(results, name, column) for column in ("future_error", "copy_error"))
        mask = [arm["mask"][key] for key in ("num_slots", "strategy", "count")]
        rows.append(
            [
                name,
                arm["system"],
                arm["encoder"],
                *mask,
                *(with_interval(s.estimate()) for s in scores),
            ]
        )
        lines = charts.setdefault(arm["encoder"], {"copy last slots": curve(name, "copy_error")})
        lines[name] = curve(name, "error")
    header = [
        "arm",
        "system",
        "encoder",
        "mask.num_slots",
        "strategy",
        "count",
        "future error",
        "copying",
    ]
    text = [
        "Mean squared error of the rolled-out slots on test videos, beside repeating the last "
        "observed slots. Errors can be compared only between arms on the same encoder."
    ]
    figures = [
        Figure(
            line_chart(lines, "frames ahead", "slot MSE"), f"Error against horizon, on {encoder}"
        )
        for encoder, lines in charts.items()
    ]
    return Part("Prediction", text, [Table(header, rows)], figures)


def vqa_part(results: pd.DataFrame, arms: list[str], no_vqa: str | None) -> Part:
    if no_vqa:
        return Part("Question answering", [f"There is no VQA for this source. {no_vqa}"])
    systems, rows = [*arms, *CONTROLS], []
    for measure in MEASURES:
        scores = [accuracy(results, system, measure) for system in systems]
        if not scores[0].values.empty:
            cells = [percent(score.estimate()) for score in scores]
            rows.append([measure.replace("_", " "), *cells, int(scores[0].weights.sum())])
    text = [
        "ALOE's accuracy on test videos, in percent. A question is right when all its options are; "
        "overall pools all questions. question_only sees no video, and no_rollout sees no "
        "predicted frame.",
        "Only predictive questions see the predictor's output. On the other types, arms that share "
        "an encoder differ only through ALOE's training.",
    ]
    return Part("Question answering", text, [Table(["", *systems, "items"], rows)])
