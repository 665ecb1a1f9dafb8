"""Receding-horizon control towards goal observations, in many episodes at once."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

from worldloom.cjepa.action_predictor import ActionPredictor
from worldloom.cjepa.cem import Cem, Solver
from worldloom.cjepa.matching import matched_error
from worldloom.errors import WorldloomError
from worldloom.params import Section

# Observations (episodes, T, ...) to slots (episodes, T, N, D) that keep their order through T.
Perceive = Callable[[Any], Tensor]
CPU_ROWS = 512  # candidates in one call of the predictor, few enough to stay in the cache


class PlannerConfig(Section):
    horizon: PositiveInt
    execute: PositiveInt
    shrink_horizon: bool
    hold_actions: bool
    path_weight: NonNegativeFloat
    proprio_weight: NonNegativeFloat
    cem: Cem

    @model_validator(mode="after")
    def _plan_is_long_enough(self) -> Self:
        if self.execute > self.horizon:
            raise ValueError(f"execute is {self.execute}, above the horizon of {self.horizon}")
        return self


class Cost(Protocol):
    def __call__(self, slots: Tensor, proprio: Tensor) -> Tensor:
        """(episodes, candidates), from futures (episodes, candidates, T, N, D) and (..., T, 4)."""


@dataclass(frozen=True)
class GoalCost:
    """Matched slot MSE at the end, plus shares of its mean on the way and of proprioception's."""

    slots: Tensor
    proprio: Tensor
    proprio_std: Tensor
    config: PlannerConfig

    def __call__(self, slots: Tensor, proprio: Tensor) -> Tensor:
        errors = matched_error(
            slots if self.config.path_weight else slots[:, :, -1:], self.slots[:, None, None]
        )
        felt = ((proprio[:, :, -1] - self.proprio[:, None]) / self.proprio_std).square().mean(-1)
        return (
            errors[..., -1]
            + self.config.path_weight * errors.mean(-1)
            + self.config.proprio_weight * felt
        )


def imagine(
    predictor: ActionPredictor, slots: Tensor, proprio: Tensor, actions: Tensor
) -> tuple[Tensor, Tensor]:
    """The slots and proprioception that follow a history, under its action blocks and more."""
    past = slots.shape[1]
    for step in range(actions.shape[1] - past + 1):
        new = predictor(slots[:, step:], proprio[:, step:], actions[:, step : step + past])
        slots, proprio = torch.cat([slots, new[0]], 1), torch.cat([proprio, new[1]], 1)
    return slots[:, past:], proprio[:, past:]


class Controller:
    """Call `next_block` at every `frameskip`-th step, and take the actions that it returns."""

    def __init__(
        self, predictor: ActionPredictor, perceive: Perceive, encoder_id: str,
        config: PlannerConfig,
        goals: np.ndarray, goal_proprio: np.ndarray, seed: int,
    ) -> None:  # fmt: skip
        if encoder_id != predictor.config.encoder_id:
            raise WorldloomError("this predictor was trained on the slots of another encoder")
        self.predictor, self.perceive, self.config = predictor, perceive, config
        self.solver: Solver = config.cem
        self.goals, self.goal_proprio = goals, self._tensor(goal_proprio)
        self.generator = torch.Generator().manual_seed(seed)
        self.steps = predictor.config.frameskip
        self.plan = self._tensor(
            np.zeros((len(goals), 0, 1 if config.hold_actions else self.steps, 2))
        )
        self.blocks_done, self.seconds = 0, 0.0
        self.costs: list[np.ndarray] = []  # that each plan expected
        self.seen: list[tuple[np.ndarray, np.ndarray]] = []
        self.taken = self._tensor(
            np.zeros((len(goals), predictor.config.history - 1, 2 * self.steps))
        )

    def _tensor(self, values: np.ndarray | Tensor) -> Tensor:
        return torch.as_tensor(values).to(self.predictor.time_codes)

    def _blocks(self, plans: Tensor) -> Tensor:
        return plans.expand(*plans.shape[:-2], self.steps, 2).flatten(-2)

    def _replan(self) -> None:
        config = self.config
        observations, felt = (np.stack(part, 1) for part in zip(*self.seen, strict=True))
        # The goal follows the history, so that its slots start from the present ones.
        slots = self._tensor(self.perceive(np.concatenate([observations, self.goals[:, None]], 1)))
        cost: Cost = GoalCost(
            slots[:, -1], self.goal_proprio, self.predictor.proprio_normaliser.std, config
        )
        history = slots[:, :-1], self._tensor(felt), self.taken

        def objective(plans: Tensor) -> Tensor:
            past, proprio, taken = (part.repeat_interleave(plans.shape[1], 0) for part in history)
            actions = torch.cat([taken, self._blocks(plans).flatten(0, 1)], 1)
            size = CPU_ROWS if plans.is_cpu else len(actions)
            chunks = zip(past.split(size), proprio.split(size), actions.split(size), strict=True)
            futures = zip(*(imagine(self.predictor, *chunk) for chunk in chunks), strict=True)
            return cost(*(torch.cat(part).unflatten(0, plans.shape[:2]) for part in futures))

        horizon = (
            self.plan.shape[1] if config.shrink_horizon and self.plan.shape[1] else config.horizon
        )
        start = torch.nn.functional.pad(self.plan, (0, 0, 0, 0, 0, horizon - self.plan.shape[1]))
        self.plan, costs = self.solver.solve(objective, start, self.generator)
        self.costs.append(costs.cpu().numpy())

    @torch.inference_mode()
    def next_block(self, observations: np.ndarray, proprio: np.ndarray) -> np.ndarray:
        """Actions (episodes, frameskip, 2), for observations and proprioception (episodes, 4)."""
        history = self.predictor.config.history
        self.seen = (
            [*self.seen[1:], (observations, proprio)]
            if self.seen
            else [(observations, proprio)] * history
        )
        if self.blocks_done % self.config.execute == 0 or not self.plan.shape[1]:
            began = time.perf_counter()
            self._replan()
            self.seconds += time.perf_counter() - began
        block, self.plan = self._blocks(self.plan[:, :1]), self.plan[:, 1:]
        self.taken, self.blocks_done = (
            torch.cat([self.taken[:, 1:], block], 1),
            self.blocks_done + 1,
        )
        return block.view(len(block), -1, 2).cpu().numpy()
