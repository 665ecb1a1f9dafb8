"""Running a policy towards every goal in the simulator."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from worldloom.pipeline.progress import progress
from worldloom.store.pusht import reached
from worldloom.store.sequences import SequenceStore
from worldloom.worlds.pusht.simulator import Simulator

# From every episode's state (episodes, 7) to its next actions (episodes, n, 2).
Policy = Callable[[np.ndarray], np.ndarray]


def run_trials(policy: Policy, goals: pd.DataFrame, budget: int, label: str) -> pd.DataFrame:
    """A row a goal: strict and block-only success at any step and at the last, and the `states`."""
    simulators = [Simulator() for _ in range(len(goals))]
    for simulator, start in zip(simulators, goals.start, strict=True):
        simulator.restore(start)
    states = [np.stack(list(goals.start))]
    pending = list[np.ndarray]()
    for _ in progress(range(budget), label, "step"):
        pending = pending or list(policy(states[-1]).swapaxes(0, 1))
        for simulator, action in zip(simulators, pending.pop(0), strict=True):
            simulator.push(action)
        states.append(np.stack([simulator.state() for simulator in simulators]))
    paths = np.stack(states, 1)
    table = pd.DataFrame({"goal": goals.index})
    for kind, with_pusher in (("strict", True), ("block", False)):
        met = reached(paths[:, 1:], np.stack(list(goals.goal))[:, None], with_pusher)
        table[f"{kind}_any"] = met.any(1)
        table[f"{kind}_last"] = met[:, -1]
    return table.assign(states=list(paths.reshape(len(paths), -1).astype(np.float32)))


def floor_policy(name: str, controls: SequenceStore, seed: int) -> Policy:
    """No action, or actions drawn at random from those of training episodes."""
    rng = np.random.default_rng(seed)
    names: Sequence[str] = controls.names("train")[:200]
    actions = np.concatenate(list(controls.read_many(names, "actions"))).reshape(-1, 1, 2)
    return lambda states: rng.choice(actions, len(states)) * (name == "random")
