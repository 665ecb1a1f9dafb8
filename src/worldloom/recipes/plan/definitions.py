"""The test of each score of `plan`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from worldloom.pipeline.graph import CODE as FINGERPRINTS
from worldloom.planning.task_config import BUILT_IN
from worldloom.recipes.definitions import Definitions, value_hash
from worldloom.recipes.encoders import EncoderRun
from worldloom.recipes.plan.paths import STATE, TASK
from worldloom.stats.settings import Settings
from worldloom.store.folders import read_json
from worldloom.store.pusht import MAX_DISTANCE, MAX_TURN

TASK_KEYS = {f"plan.{key}": key for key in ("task", "options", "proprio")}
SUCCESS_KEYS = {f"plan.success.{key}": key for key in ("tolerance", "values", "key")}
BUDGET, AHEAD, COUNT = "plan.budget", "plan.goals.steps_ahead", "plan.goals.count"
CODE, GOALS = "the task's code", "starts and goals"
VARIANT = "the variant's options"  # only for an arm that sees frames
PUSH_T_SUCCESS = {"tolerance": f"{MAX_DISTANCE} pixels and {np.degrees(MAX_TURN):g} degrees"}

DEFINITIONS = Definitions(
    {r"\w+_(any|last)": (*TASK_KEYS, *SUCCESS_KEYS, BUDGET, AHEAD, COUNT, VARIANT, CODE, GOALS)},
    facts="goal|frame|block_must_move|blind|tokens|candidates|expected_cost|seconds_per_plan",
)


def settings_used(
    trials: pd.DataFrame, goals: pd.DataFrame, encoders: Mapping[str, str]
) -> dict[str, Settings]:
    """By arm or floor. `encoders` has each arm's."""
    task = read_json(TASK)
    success = PUSH_T_SUCCESS if task["task"] == BUILT_IN else task["success"] or {}
    # A user's task may keep its rule in a file that it opens. An older graph lists none.
    opened = [path.read_text("utf-8") for path in FINGERPRINTS.glob("own_task")]
    shared = {
        **{name: task[key] for name, key in TASK_KEYS.items()},
        **{name: success.get(key) for name, key in SUCCESS_KEYS.items()},
        AHEAD: int((goals.actions.map(len) - goals.start_step).max()),
        COUNT: len(goals),
        CODE: value_hash([task["code"], opened]),
        GOALS: value_hash(goals[["episode", "frame", "start", "goal", "actions"]].to_numpy()),
    }
    used: dict[str, Settings] = {}
    for arm in trials.arm.unique():
        own = {BUDGET: int(trials.actions[trials.arm == arm].map(len).max())}
        if encoders.get(arm, STATE) != STATE:
            own[VARIANT] = task["variants"].get(EncoderRun("plan", encoders[arm]).variant, {})
        used[arm] = shared | own
    return used


def is_paper_data(used: Settings) -> bool:
    """Whether an arm with these settings plans in Push-T, as it plainly looks."""
    options = {**used["plan.options"], **used.get(VARIANT, {})}
    return used["plan.task"] == BUILT_IN and not any(options.values())
