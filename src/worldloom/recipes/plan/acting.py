"""Trying one arm's planner on the goals, at each search effort."""

from collections.abc import Callable, Sequence
from math import ceil, sqrt

import numpy as np
import pandas as pd

from worldloom.cjepa.action_predictor import ActionPredictor
from worldloom.cjepa.controller import Controller, PlannerConfig
from worldloom.recipes.plan.encoders import Encoder, state_slots
from worldloom.recipes.plan.paths import STATE
from worldloom.recipes.plan.trials import run_trials
from worldloom.store.pusht import PROPRIO
from worldloom.worlds.pusht.simulator import Simulator


def at_effort(config: PlannerConfig, effort: float) -> PlannerConfig:
    """The planner with about this share of its candidates: fewer samples, in fewer rounds."""
    cem, rounds = config.cem, max(1, round(config.cem.rounds * sqrt(effort)))
    share = effort * cem.rounds / rounds
    smaller = {
        "rounds": rounds,
        "samples": max(3, ceil(cem.samples * share)),
        "elites": max(2, ceil(cem.elites * share)),
    }
    return config.model_copy(update={"cem": cem.model_copy(update=smaller)})


def try_planner(
    predictor: ActionPredictor, encoder: Encoder | None, size: tuple[int, int], goals: pd.DataFrame,
    config: PlannerConfig, budget: int, efforts: Sequence[float], seed: int,
) -> pd.DataFrame:  # fmt: skip
    """With an `encoder`, the planner gets only frames of `size` and the pusher's own state."""
    observe: Callable = Simulator(size).film if encoder else np.array
    perceive: Callable = encoder.encode_together if encoder else state_slots
    targets = np.stack(list(goals.goal))

    def trials(effort: float) -> pd.DataFrame:
        planner = at_effort(config, effort)
        controller = Controller(
            predictor, perceive, encoder.fingerprint() if encoder else STATE, planner,
            observe(targets), targets[:, PROPRIO], seed,
        )  # fmt: skip
        table = run_trials(
            lambda states: controller.next_block(observe(states), states[:, PROPRIO]),
            goals,
            budget,
            f"planning at effort {effort:g}",
        )
        return table.assign(
            effort=float(effort),
            candidates=planner.cem.samples * planner.cem.rounds,
            expected_cost=controller.costs[0],
            seconds_per_plan=controller.seconds / len(controller.costs) / len(goals),
        )

    return pd.concat([trials(effort) for effort in (1, *efforts)])
