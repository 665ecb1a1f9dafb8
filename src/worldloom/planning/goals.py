"""The starts and goals that every arm is tried on, and running a policy towards them."""

from collections.abc import Callable, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic import PositiveInt

from worldloom.data.store.controls import Controls
from worldloom.data.store.folders import staged
from worldloom.data.store.manifests import read_manifest, write_manifest
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section
from worldloom.pipeline.progress import progress
from worldloom.planning.task import Env, Moment, Task, seed_of

# From every goal's running episode to its next actions (episodes, n, A).
Policy = Callable[[Sequence[Env]], np.ndarray]
FLOOR_EPISODES = 200  # that random actions are drawn from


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


def states_of(envs: Sequence[Env]) -> np.ndarray:
    return np.stack([env.state() for env in envs])


def run_trials(
    task: Task, envs: Sequence[Env], policy: Policy, goals: pd.DataFrame, budget: int, label: str
) -> pd.DataFrame:
    """A row a goal: each kind of success at any step and at the last, and the `actions` taken."""
    for env, goal in zip(envs, goals.itertuples(), strict=True):
        env.restore(moment_of(goal))
    states, taken = [], []
    pending = list[np.ndarray]()
    for _ in progress(range(budget), label, "step"):
        pending = pending or list(policy(envs).swapaxes(0, 1))
        taken.append(pending.pop(0))
        for env, action in zip(envs, taken[-1], strict=True):
            env.step(action)
        states.append(states_of(envs))
    table = pd.DataFrame({"goal": goals.index})
    for kind, met in task.successes(
        np.stack(states, 1), np.stack(list(goals.goal))[:, None]
    ).items():
        table[f"{kind}_any"] = met.any(1)
        table[f"{kind}_last"] = met[:, -1]
    return table.assign(actions=[list(own) for own in np.stack(taken, 1).astype(np.float32)])


def floor_policy(name: str, controls: Controls, played: SequenceStore, seed: int) -> Policy:
    """Actions drawn at random from those of training episodes, or else the one nearest to 0."""
    rng = np.random.default_rng(seed)
    episodes = played.read_many(played.names("train")[:FLOOR_EPISODES], "actions")
    actions = np.concatenate(list(episodes)).reshape(-1, 1, controls.action_dim)
    if name != "random":
        actions = np.clip(np.zeros_like(actions[:1]), *(controls.bounds or (0, 0)))
        actions[..., np.clip(-controls.start, 0, controls.action_dim - 1)] += controls.discrete
    return lambda envs: rng.choice(actions, len(envs))
