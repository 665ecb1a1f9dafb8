"""Running a policy towards every goal."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from worldloom.pipeline.progress import progress
from worldloom.planning.goals import moment_of
from worldloom.planning.task import Env, Task
from worldloom.store.controls import Controls
from worldloom.store.sequences import SequenceStore

# From every goal's running episode to its next actions (episodes, n, A).
Policy = Callable[[Sequence[Env]], np.ndarray]
FLOOR_EPISODES = 200  # that random actions are drawn from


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
