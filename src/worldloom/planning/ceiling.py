"""The planner's ceiling: the same search, on the true simulator in the place of a model."""

import numpy as np
import torch
from joblib import Parallel, delayed
from torch import Tensor

from worldloom.planning.cem import Objective
from worldloom.planning.config import PlannerConfig
from worldloom.planning.controller import RecedingHorizon
from worldloom.planning.costs import GoalCost
from worldloom.planning.task import Task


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

        def costs(plans: Tensor, active: Tensor) -> Tensor:
            starts = self.seen[-1][0][active.numpy()]
            actions = self._blocks(plans).unflatten(-1, (self.steps, -1)).numpy()
            states = np.stack(Parallel(n_jobs=-1)(map(delayed(futures), starts, actions)))
            cost = GoalCost(slots[active], goal_proprio[active], std, self.config, False)
            return cost(self._tensor(task.state_slots(states)), self._tensor(task.proprio(states)))

        return costs
