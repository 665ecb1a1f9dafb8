"""The parts of the `cdlam` report on latents: what they hold, and what they are good for."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from worldloom.evaluation.claims import TRAINING_SEEDS, Better, Claims
from worldloom.evaluation.scores import Scores, table_widening
from worldloom.evaluation.settings import unlike_tests
from worldloom.recipes.cdlam.claims import NO_FEW_LABELS, NO_PLANTED, PLANTED
from worldloom.recipes.cdlam.paths import (
    NO_CLONING,
    NO_LATENTS,
)
from worldloom.recipes.cdlam.results import (
    CLONING_CONTROLS,
    action_columns,
    has_stage_3,
    is_collapsed,
    label_columns,
)
from worldloom.report.page import Part, score_cell, with_interval
from worldloom.report.tables import Table

AUDIT_ROWS = {
    "zero_response": "response to a still pair",
    "camera_shift_x": "response to a shift in x",
    "camera_shift_y": "response to a shift in y",
    "release_shift": "response to the released probe's shift, of 0.1 pixels in 320",
    "lam_error": "the decoder's error on the foreground",
    "other_z_error": "the same with another pair's z",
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
        "video exceeds it. A wrist camera moves by the action, so it is not shifted. "
        "Bridge R² is in each arm's own latent space."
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
        rows = [
            [arm, *(score_cell(results, arm, column, ".2f") for column in counts.values())]
            for arm in arms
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
        claims.add(column, name, better, sound, planted.best_seed(better == "lower"))
    rows = [
        [
            claim.metric,
            f"{claim.treatment.value:.3g}",
            f"{claim.control.value:.3g}",
            with_interval(claim.interval, "+.3f"),
            "yes" if claim.verdict == "supported" else "no",
        ]
        for claim in claims.judged
    ]
    text = [
        f"{PLANTED} has the scene's colour mixed into its latents, and its figures are those of "
        "the training seed that scored best. A null result on a measure that does not detect this "
        "says little about bias.",
        *unlike_tests(results, {key: name for key, (name, _) in MEASURES.items()}, [main, PLANTED]),
    ]
    return Part(title, text, [Table(["measure", main, PLANTED, "difference", "detected"], rows)])


def cloning_part(results: pd.DataFrame, arms: list[str]) -> Part:
    title = "Cloning a policy"
    if "cloning_success" not in results:
        return Part(title, [NO_CLONING])
    rows = [[f"read from the latents of {arm}", arm, "cloning_success"] for arm in arms]
    rows += [[labels, arms[0], column] for labels, column in CLONING_CONTROLS.items()]
    text = [
        "A few of the robot's episodes have their commands. They teach a read-out, which labels "
        "the others from their latents. A policy clones those, and must then bring the hand to "
        "where a goal frame shows it, in the simulator."
    ]
    cells = [[labels, score_cell(results, arm, column, ".2f")] for labels, arm, column in rows]
    return Part(title, text, [Table(["labels", "share of goals reached"], cells)])


def _gains(title: str, better: Better, rows: list[tuple[list[object], Scores, Scores]]) -> Table:
    """Each row's first scores against its second. The intervals of the table hold at once."""
    claims, widening = Claims(), table_widening(row[1:] for row in rows)
    for number, (_, debiased, baseline) in enumerate(rows):
        claims.add(
            str(number), title, better, debiased, baseline, TRAINING_SEEDS, widening=widening
        )
    says = {"supported": "pays", "refuted": "costs", "inconclusive": "cannot tell"}
    cells = [
        [
            *rows[int(claim.id)][0],
            f"{claim.treatment.value:.3g}",
            f"{claim.control.value:.3g}",
            with_interval(claim.interval, "+.3f"),
            says[claim.verdict] if claim.no_change_beyond is None else "changes little",
        ]
        for claim in claims.judged
    ]
    header = ["labelled episodes", "nuisance", f"{title}, debiased", "baseline", "difference"]
    return Table([*header, "debiasing"], cells)


def nuisance_part(results: pd.DataFrame) -> Part:
    title = "Where debiasing pays"
    arms = set(results.arm)
    pairs = [
        (arm, arm.replace("cdlam", "baseline")) for arm in sorted(arms) if arm.startswith("cdlam")
    ]
    pairs = [pair for pair in pairs if pair[1] in arms]
    if not (
        pairs and has_stage_3(results) and "nuisance" in results and results.nuisance.nunique() > 1
    ):
        return Part(title, ["It needs several cdlam.world.strengths, as study-debiasing has."])

    def rows(count: object, pair: tuple[str, str], column: str) -> Iterator[Any]:
        for strength, group in results.groupby("nuisance"):
            yield [count, f"{strength:g}"], *(Scores.of(group, arm, column) for arm in pair)

    episodes = results.groupby("arm").robot_episodes.first().dropna().astype(int)
    by_count = sorted(pairs, key=lambda pair: episodes[pair[0]])
    fdces = [row for pair in by_count for row in rows(episodes[pair[0]], pair, "recorded_fdce")]
    reads = [
        row for n, column in label_columns(results).items() for row in rows(n, pairs[0], column)
    ]
    text = [
        "The nuisance is the factor on a video's camera shake, changing light and distractor. "
        "Every model trains on all of those, and is scored on the test videos of each."
    ]
    tables = [_gains("FDCE", "lower", fdces)] + ([_gains("R²", "higher", reads)] if reads else [])
    return Part(title, text, tables)
