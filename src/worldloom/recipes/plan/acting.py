"""Trying one arm's planner on the goals, at each search effort."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np
import pandas as pd

from worldloom.cjepa.action_model import ActionModel
from worldloom.planning.config import PlannerConfig
from worldloom.planning.controller import Controller, RecedingHorizon
from worldloom.planning.pusht.ceiling import TrueController
from worldloom.planning.pusht.state import state_slots
from worldloom.planning.pusht.trials import run_trials
from worldloom.recipes.plan.paths import STATE
from worldloom.slots.encoder import SavedEncoder
from worldloom.store.pusht import PROPRIO
from worldloom.worlds.pusht.simulator import Simulator


def at_effort(config: PlannerConfig, effort: float) -> PlannerConfig:
    """The planner with about this share of its candidates: fewer samples, in fewer rounds."""
    cem = config.cem
    rounds = max(1, round(config.cem.rounds * sqrt(effort)))
    share = effort * cem.rounds / rounds
    smaller = {
        "rounds": rounds,
        "samples": max(3, ceil(cem.samples * share)),
        "elites": max(2, ceil(cem.elites * share)),
    }
    return config.model_copy(update={"cem": cem.model_copy(update=smaller)})


@dataclass(frozen=True)
class Agent:
    """With an `encoder`, it gets only frames of `size` and the pusher's own state.

    Without a `predictor`, it plans on the true simulator.
    """

    predictor: ActionModel | None
    encoder: SavedEncoder | None
    size: tuple[int, int]
    frameskip: int

    def trials(
        self, goals: pd.DataFrame, config: PlannerConfig, budget: int, seed: int
    ) -> pd.DataFrame:
        observe: Callable = Simulator(self.size).render if self.encoder else np.array
        perceive: Callable = self.encoder.encode_together if self.encoder else state_slots
        targets = np.stack(list(goals.goal))
        tokens = ""
        controller: RecedingHorizon = TrueController(config, self.frameskip, targets, seed)
        if self.predictor:
            seen = observe(targets)
            controller = Controller(
                self.predictor, perceive, self.encoder.fingerprint() if self.encoder else STATE,
                config, seen, targets[:, PROPRIO], seed,
            )  # fmt: skip
            tokens = "{} x {}".format(*perceive(seen[:1, None]).shape[2:])
        candidates = config.cem.samples * config.cem.rounds
        table = run_trials(
            lambda states: controller.next_block(observe(states), states[:, PROPRIO]),
            goals,
            budget,
            f"planning with {candidates} candidates",
        )
        return table.assign(
            candidates=candidates,
            tokens=tokens,
            expected_cost=controller.costs[0],
            seconds_per_plan=controller.seconds / len(controller.costs) / len(goals),
        )
