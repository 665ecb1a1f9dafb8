"""The cross-entropy method, for many independent problems at once."""

from collections.abc import Callable
from typing import Protocol, Self

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator
from torch import Tensor

from worldloom.params import Section

# The costs (problems, candidates) of plans (problems, candidates, ...).
Objective = Callable[[Tensor], Tensor]


class Solver(Protocol):
    def solve(
        self, objective: Objective, start: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """From first guesses (problems, ...) to the best plans found, and their costs."""


class Cem(Section):
    """`std`, `min_std` and `limit` are in the plan's units. Every number stays within ±`limit`."""

    samples: int = Field(ge=3)
    elites: int = Field(ge=2)
    rounds: PositiveInt
    std: PositiveFloat
    min_std: NonNegativeFloat
    limit: PositiveFloat

    @model_validator(mode="after")
    def _elites_fit(self) -> Self:
        if self.elites > self.samples:
            raise ValueError(f"elites is {self.elites}, above the {self.samples} samples")
        return self

    def solve(
        self, objective: Objective, start: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        mean, std, best = start, torch.full_like(start, self.std), start
        rows = torch.arange(len(start), device=start.device)[:, None]
        for _ in range(self.rounds):
            noise = torch.randn(len(start), self.samples, *start.shape[1:], generator=generator)
            plans = mean[:, None] + std[:, None] * noise.to(start)
            plans[:, 0], plans[:, 1] = best, mean
            costs, order = objective(plans.clamp_(-self.limit, self.limit)).topk(
                self.elites, largest=False
            )
            elites = plans[rows, order]
            mean, std, best = elites.mean(1), elites.std(1).clamp(min=self.min_std), elites[:, 0]
        return best, costs[:, 0]
