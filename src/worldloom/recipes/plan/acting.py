"""Trying one arm's planner on the goals at each search effort, by its model or the simulator."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from torch import Tensor

from worldloom.encoders.base import SavedEncoder
from worldloom.planning.config import PlannerConfig
from worldloom.planning.controller import Controller, RecedingHorizon
from worldloom.planning.costs import goal_errors
from worldloom.planning.goals import moment_of, run_trials, states_of
from worldloom.planning.solvers import LeastSquares, Objective
from worldloom.planning.task import Env, Task
from worldloom.predictors.actions import ActionModel
from worldloom.recipes.plan.paths import STATE


class TrueController(RecedingHorizon):
    """Its observations and goals are states (episodes, S)."""

    def __init__(
        self, task: Task, config: PlannerConfig, frameskip: int, goals: np.ndarray, seed: int
    ) -> None:
        super().__init__(config, task.controls, 1, frameskip, len(goals), torch.device("cpu"), seed)
        self.task = task
        self.goals = goals

    def objective(self) -> Objective:
        task = self.task
        futures = task.futures()
        slots = self._tensor(task.state_slots(self.goals))
        goal_proprio = self._tensor(task.proprio(self.goals))
        std = goal_proprio.std(0, correction=0) + 1

        def errors(plans: Tensor, active: Tensor) -> Iterator[Tensor]:
            starts = self.seen[-1][0][active.numpy()]
            actions = self._blocks(plans).unflatten(-1, (self.steps, -1)).numpy()
            states = np.stack(Parallel(n_jobs=-1)(map(delayed(futures), starts, actions)))
            states = states.reshape(-1, *states.shape[2:])
            own = active.repeat_interleave(plans.shape[1])
            missed = (self._tensor(task.proprio(states[:, -1])) - goal_proprio[own]) / std
            reached = self._tensor(task.state_slots(states))
            yield goal_errors(
                reached, slots[own], missed, self.config, self.config.solver == "gauss_newton"
            )

        return LeastSquares(errors)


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
    """With an `encoder`, it gets only frames and the task's proprioception.

    Without a `predictor`, it plans on the true simulator. There is one of the `envs` for each goal.
    """

    task: Task
    envs: Sequence[Env]
    predictor: ActionModel | None
    encoder: SavedEncoder | None
    frameskip: int

    def _observe(self) -> np.ndarray:
        return (
            np.stack([env.render() for env in self.envs]) if self.encoder else states_of(self.envs)
        )

    def trials(
        self, goals: pd.DataFrame, config: PlannerConfig, budget: int, seed: int
    ) -> pd.DataFrame:
        task = self.task
        encoder = self.encoder
        targets = np.stack(list(goals.goal))
        tokens = ""
        controller: RecedingHorizon = TrueController(task, config, self.frameskip, targets, seed)
        if self.predictor:
            for env, goal in zip(self.envs, goals.itertuples(), strict=True):
                env.restore(moment_of(goal, "goal"))
            seen = self._observe()
            perceive: Callable = encoder.encode_together if encoder else task.state_slots
            controller = Controller(
                self.predictor, perceive, encoder.fingerprint() if encoder else STATE, config, seen,
                task.proprio(targets), seed, encoder.framewise if encoder else True,
                encoder.starts_from_slots if encoder else False,
                encoder.keeps_order if encoder else True,
            )  # fmt: skip
            tokens = "{} x {}".format(*perceive(seen[:1, None]).shape[2:])
        candidates = config.most_candidates
        table = run_trials(
            task,
            self.envs,
            lambda envs: controller.next_block(self._observe(), task.proprio(states_of(envs))),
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
