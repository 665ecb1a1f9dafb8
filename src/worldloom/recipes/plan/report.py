"""The parts of the `plan` report."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from worldloom.recipes.plan.probe import ERRORS
from worldloom.recipes.plan.results import SUCCESSES, at_full_effort
from worldloom.report.page import Figure, Part, Table, percent, with_interval
from worldloom.report.pictures import PANEL_HEIGHT, line_chart, side_by_side, tinted
from worldloom.slots.encoder import SavedEncoder
from worldloom.stats.bootstrap import Estimate, estimate
from worldloom.stats.wilson import wilson
from worldloom.store.sequences import SequenceStore
from worldloom.worlds.pusht.simulator import Simulator

MAX_VIDEO_FRAMES = 100


def _rate(trials: pd.DataFrame, column: str = "strict_any") -> Estimate:
    return wilson(float(trials[column].mean()), trials.goal.nunique())


def _percent(trials: pd.DataFrame, column: str = "strict_any") -> str:
    return percent(_rate(trials, column), ".0f") if len(trials) else ""


def success_part(
    trials: pd.DataFrame,
    arms: Mapping[str, Mapping[str, Any]],
    already_met: int,
    contact_rate: float | None,
) -> Part:
    results = at_full_effort(trials)
    rows = []
    for name, own in results.groupby("arm", sort=False):
        about = (
            [
                arms[name]["encoder"],
                arms[name]["mask"]["num_slots"],
                own.tokens.iloc[0],
                f"{own.seconds_per_plan.mean():.3f}",
            ]
            if name in arms
            else [""] * 4
        )
        rows.append(
            [
                name,
                *about[:2],
                *(_percent(own, column) for column in SUCCESSES),
                _percent(own[own.block_must_move]),
                *about[2:],
            ]
        )
    header = [
        "arm", "encoder", "mask.num_slots", "strict, any step", "strict, last", "block, any step",
        "block, last", "strict, any step, where the block must move",
        "tokens", "seconds a plan",
    ]  # fmt: skip
    goals = results.drop_duplicates("goal")
    text = [
        f"Success in percent, with Wilson intervals, on {len(goals)} goals from "
        f"{goals.episode.nunique()} test "
        f"episodes. The block must move in {goals.block_must_move.sum()}. Another {already_met} "
        "were met at "
        "their start, and are left out.",
        "Strict success needs pusher and block together within 20 pixels, and the block within 20 "
        "degrees. "
        "Goals are planned for together, and the seconds are each one's share.",
    ]
    if contact_rate is not None:
        text.append(
            f"In the collected play, the pusher touches the block in {contact_rate:.0%} of steps."
        )
    return Part("Success", text, [Table(header, rows)])


def episodes_part(trials: pd.DataFrame, goals: pd.DataFrame, arm: str, count: int) -> Part:
    own = trials[(trials.arm == arm) & (trials.effort == 1) & (trials.seed == trials.seed.iloc[0])]
    shown = own.iloc[own.groupby("strict_any").cumcount().argsort(stable=True)].head(count)
    simulator = Simulator((PANEL_HEIGHT, PANEL_HEIGHT))
    figures = []
    for trial in shown.itertuples():
        video = simulator.render(trial.states.reshape(-1, 7))
        goal = simulator.render(goals.goal[trial.goal][None]).repeat(len(video), 0)
        outcome = "reached" if trial.strict_any else "failed"
        figures.append(
            Figure(
                side_by_side([video, goal], 10), f"{trial.episode}, frame {trial.frame}: {outcome}"
            )
        )
    text = [
        f"The first successes and the first failures of {arm}, each beside its goal. The green T "
        "plays no part."
    ]
    return Part("Episodes", text, figures=figures)


def cost_part(trials: pd.DataFrame, arms: list[str]) -> Part:
    searches = {arm: trials[trials.arm == arm].groupby("candidates") for arm in arms}
    lines = {arm: {int(n): _rate(own) for n, own in groups} for arm, groups in searches.items()}
    by_effort = [
        [arm, int(n), f"{own.seconds_per_plan.mean():.3f}", _percent(own)]
        for arm, groups in searches.items()
        for n, own in groups
    ]
    by_hope = []
    for arm in arms:
        own = trials[(trials.arm == arm) & (trials.effort == 1)]
        third = np.ceil(3 * own.expected_cost.rank(pct=True))
        by_hope.append([arm, *(_percent(own[third == n]) for n in (1, 2, 3))])
    tables = [
        Table(["arm", "most candidates a plan", "seconds a plan", "success"], by_effort),
        Table(
            ["success by the first plan's expected cost", "lowest third", "middle", "highest"],
            by_hope,
        ),
    ]
    chart = Figure(
        line_chart(lines, "most candidates a plan", "strict success at any step"),
        "Success against search",
    )
    return Part("Success against planning cost", [], tables, [chart])


def slots_part(
    poses: Mapping[str, pd.DataFrame],
    encoder: SavedEncoder,
    episodes: SequenceStore,
    slots: SequenceStore,
    count: int,
) -> Part:
    rows = [
        [
            label,
            *(with_interval(estimate(table[prefix + error].to_numpy()[None])) for error in ERRORS),
        ]
        for name, table in poses.items()
        for label, prefix in ((name, ""), ("guessing the mean", "guess_"))
    ]
    figures = []
    tested = [record for record in episodes.records if record["split"] == "test"]
    for record in tested[: count if encoder.has_masks else 0]:
        frames = episodes.sequence(record["name"], "frames")[:MAX_VIDEO_FRAMES]
        labels = encoder.pixel_slots(frames, slots.sequence(record["name"], "slots")[: len(frames)])
        figures.append(
            Figure(
                side_by_side([frames, tinted(frames, labels)], max(5, record["fps"])),
                record["name"],
            )
        )
    text = [
        "A linear probe's error on test videos, in the arena's 512 pixels and in degrees; then "
        "slot masks."
    ]
    return Part(
        "Slots",
        text,
        [Table(["encoder", "block position", "block angle", "pusher position"], rows)],
        figures,
    )
