import numpy as np
import pandas as pd

from worldloom.data.worlds.pusht.simulator import Simulator, futures
from worldloom.planning.config import PlannerConfig
from worldloom.planning.pusht import PushT
from worldloom.recipes.plan.acting import Agent

START = np.array([250.0, 150, 250, 200, 0.3, 10, 0])


def stepped(plan):
    simulator, states = Simulator(), []
    simulator.restore(START)
    for block in plan:
        for action in block:
            simulator.push(action)
        states.append(simulator.state())
    return np.array(states)


def test_it_agrees_with_stepping_the_environment():
    plans = np.random.default_rng(0).normal([0, 12], 25, (30, 3, 1, 2)).repeat(5, 2)
    true = np.array([stepped(plan) for plan in plans])
    assert (np.abs(true[:, -1, 2:4] - START[2:4]).max(1) > 10).sum() > 10
    np.testing.assert_allclose(futures(START, plans), true, atol=0.5)


def test_planning_on_it_reaches_a_goal():
    goal = stepped(np.tile([5.0, 20], (3, 5, 1)))[-1]
    config = PlannerConfig(
        horizon=3, execute=1, shrink_horizon=True, hold_actions=True, path_weight=0,
        proprio_weight=0,
        cem={"samples": 40, "elites": 6, "rounds": 4, "std": 18, "min_std": 1, "limit": 45},
    )  # fmt: skip
    goals = pd.DataFrame(
        {"episode": "0", "start": [START], "goal": [goal], "start_step": 0, "actions": [[[0, 0]]]}
    )
    assert np.abs(goal - START)[2:4].max() > 40
    assert (
        Agent(PushT(), [PushT().env((96, 96))], None, None, 5)
        .trials(goals, config, 15, 0)
        .strict_last.all()
    )
