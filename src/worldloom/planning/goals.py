"""The starts and goals that every arm is tried on."""

from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section
from worldloom.planning.task import Moment, Task, seed_of
from worldloom.store.folders import staged
from worldloom.store.manifests import read_manifest, write_manifest
from worldloom.store.sequences import SequenceStore


class GoalsConfig(Section):
    count: PositiveInt
    steps_ahead: PositiveInt


def moment_of(goal: Any, end: str = "start") -> Moment:
    """The `start` or the `goal` of a row of the table."""
    actions = np.stack(list(goal.actions))
    steps = goal.start_step if end == "start" else len(actions)
    return Moment(seed_of(goal.episode), actions[:steps], np.array(getattr(goal, end)))


def write_goals(
    task: Task, truth: SequenceStore, out: Path, config: GoalsConfig, budget: int, seed: int
) -> None:
    """Draw from test episodes in turn, passing over goals that are met at their start, and starts
    that leave less than the `budget` of steps before a time limit."""
    rng = np.random.default_rng(seed)
    steps = truth.details["steps_per_frame"]
    if config.steps_ahead % steps:
        raise WorldloomError(
            f"plan.goals.steps_ahead is {config.steps_ahead}, but the source has a frame every "
            f"{steps} steps"
        )
    ahead = config.steps_ahead // steps
    names = rng.permutation(truth.names("test")).tolist()
    limits = task.time_limits(truth, names, budget)
    if limits and all(limits.get(name, budget) < budget for name in names):
        raise WorldloomError(
            f"plan.budget is {budget} steps, but plan.task ends its episodes after "
            f"{max(limits.values())}. Lower the budget, or raise that time limit in plan.options."
        )
    starts = (
        [
            (name, int(t))
            for t in rng.permutation(max(0, len(truth.sequence(name, "states")) - ahead))
            if t * steps + budget <= limits.get(name, np.inf)
        ]
        for name in names
    )
    rows, already_met = [], 0
    for name, frame in (start for turn in zip_longest(*starts) for start in turn if start):
        start, goal = truth.sequence(name, "states")[[frame, frame + ahead]]
        if task.successes(start, goal)["strict"]:
            already_met += 1
            continue
        actions = truth.sequence(name, "actions")[: frame + ahead]
        rows.append(
            {
                "episode": name,
                "frame": frame,
                **task.about_goal(start, goal),
                "start": start,
                "goal": goal,
                "start_step": frame * steps,
                "actions": list(actions.reshape(-1, task.controls.action_dim)),
            }
        )
        if len(rows) == config.count:
            break
    if not rows:
        raise WorldloomError(
            f"no test episode has an unmet goal {config.steps_ahead} steps after a start"
        )
    with staged(out) as folder:
        pd.DataFrame(rows).to_parquet(folder / "goals.parquet")
        write_manifest(folder, "goals", {"already_met": already_met})
    print(f"{len(rows)} goals; {already_met} more were met at their start, and left out")
    if limits:
        print(f"Each start leaves {budget} steps before the environment's own time limit.")


def read_goals(path: Path) -> tuple[pd.DataFrame, int]:
    """The goals, and how many were left out as already met."""
    already_met = read_manifest(path, "goals")["already_met"]
    return pd.read_parquet(path / "goals.parquet"), already_met
