"""The parts of the `cdlam` report on the latents: what they respond to, and what they tell."""

import pandas as pd

from worldloom.recipes.cdlam.claims import NO_FEW_LABELS, NO_PLANTED, PLANTED
from worldloom.recipes.cdlam.paths import NO_LATENTS
from worldloom.recipes.cdlam.results import action_columns, is_collapsed, label_columns
from worldloom.report.page import Part, Table, score_cell, with_interval
from worldloom.stats.bootstrap import Estimate
from worldloom.stats.claims import Better, Claims, Scores
from worldloom.stats.settings import unlike_tests

AUDIT_ROWS = {
    "zero_response": "response to a still pair",
    "camera_shift_x": "response to a shift in x",
    "camera_shift_y": "response to a shift in y",
    "shortcut_leakage": "shortcut leakage",
    "preservation": "preservation",
    "embodiment": "a probe's accuracy at naming the source",
    "bridge_r2": "bridge R²",
    "read_out_r2": "read-out R²",
}
MEASURES: dict[str, tuple[str, Better]] = {
    "own_transferred_fdce": ("Stage 2 FDCE with another clip's latents", "lower"),
    "own_fdce": ("Stage 2 FDCE", "lower"),
    "recorded_fdce": ("Stage 3 FDCE", "lower"),
    "zero_fdce": ("FDCE under zero actions", "lower"),
    "transferred_fdce": ("Stage 3 FDCE with another clip's actions", "lower"),
    "zero_response": ("response to a still pair", "lower"),
    "camera_shift": ("response to a camera shift", "lower"),
    "shortcut_leakage": ("shortcut leakage", "lower"),
    "few_labels_r2": ("R² from a few labelled episodes", "higher"),
}


def audit_part(results: pd.DataFrame, arms: list[str], shift: float) -> Part:
    if not arms:
        return Part("Latents", [NO_LATENTS])
    rows = [
        [title, *(score_cell(results, arm, key) for arm in arms)]
        for key, title in AUDIT_ROWS.items()
    ]
    ratios = results.groupby("arm").participation_ratio.mean()
    rows.append(["participation ratio", *(f"{ratios[arm]:.3g}" for arm in arms)])
    text = [
        "A response is the norm of a probe's latent over that of the real pair's; a shift is "
        f"{shift:g} pixel(s). Preservation is the cosine between latents of one primitive in "
        "different videos, and leakage is how far the cosine between different primitives in one "
        "video exceeds it. Bridge R² is in each arm's own latent space."
    ]
    warnings = [
        f"{arm} has COLLAPSED: its latents have one effective dimension, so no claim on it gets a "
        "verdict. Lower kl_weight, or raise by_motion."
        for arm in arms
        if is_collapsed(results, arm)
    ]
    table = Table(["", *arms], [row for row in rows if any(row[1:])])
    return Part("Latents", text, [table], warnings=warnings)


def actions_part(results: pd.DataFrame, arms: list[str]) -> Part:
    title = "Reading the robot's actions"
    if not (actions := action_columns(results)):
        return Part(title, [NO_FEW_LABELS])
    tables = []
    if counts := label_columns(results):
        systems = [*((arm, arm, "") for arm in arms), ("optical flow", arms[0], "flow_")]
        rows = [
            [
                name,
                *(score_cell(results, arm, prefix + column, ".2f") for column in counts.values()),
            ]
            for name, arm, prefix in systems
        ]
        tables.append(Table(["labelled episodes", *map(str, counts)], rows))
    by_action = [
        [number, *(score_cell(results, arm, column, ".2f") for arm in arms)]
        for number, column in actions.items()
    ]
    tables.append(Table(["action, with every training episode labelled", *arms], by_action))
    text = [
        "R² of the commands on test episodes: 1 is exact, and 0 is no better than their mean. A "
        "joint that is idle, or moves out of view, cannot be read. Those that never change are "
        "left out.",
        *unlike_tests(results, {"few_labels_r2": "labelled episodes"}, arms),
    ]
    return Part(title, text, tables)


def planted_part(results: pd.DataFrame, main: str) -> Part:
    title = "Which measures detect the planted bias"
    if main == PLANTED or PLANTED not in set(results.arm):
        return Part(title, [NO_PLANTED])
    claims = Claims()
    for column, (name, better) in MEASURES.items():
        sound, planted = (Scores.of(results, arm, column) for arm in (main, PLANTED))
        claims.add(column, name, better, sound, planted)
    rows = [
        [
            claim.metric,
            f"{claim.treatment.value:.3g}",
            f"{claim.control.value:.3g}",
            with_interval(Estimate(claim.difference, claim.low, claim.high), "+.3f"),
            "yes" if claim.verdict == "supported" else "no",
        ]
        for claim in claims.judged
    ]
    text = [
        f"{PLANTED} has the camera's motion and the scene's colour mixed into its latents. A null "
        "result on a measure that does not detect this says little about bias.",
        *unlike_tests(results, {key: name for key, (name, _) in MEASURES.items()}, [main, PLANTED]),
    ]
    return Part(title, text, [Table(["measure", main, PLANTED, "difference", "detected"], rows)])
