"""The cross-entropy method, for many independent problems at once."""

from collections.abc import Callable
from math import ceil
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
    """`std`, `min_std` and `limit` are in the plan's units. Every number stays within ±`limit`.

    A search whose first guess is not all zeros takes `warm_share` of the `rounds` and of the `std`.
    With `reuse_elites`, a round's elites compete in the next one, and are not costed again.
    """

    samples: int = Field(ge=3)
    elites: int = Field(ge=2)
    rounds: PositiveInt
    std: PositiveFloat
    min_std: NonNegativeFloat
    limit: PositiveFloat
    warm_share: float = Field(1, gt=0, le=1)
    reuse_elites: bool = False

    @model_validator(mode="after")
    def _elites_fit(self) -> Self:
        if self.elites > self.samples:
            raise ValueError(f"elites is {self.elites}, above the {self.samples} samples")
        return self

    def solve(
        self, objective: Objective, start: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        share = self.warm_share if start.any() else 1
        mean, std, elites = start, torch.full_like(start, share * self.std), start[:, None]
        costs = start.new_empty(len(start), 0)
        rows = torch.arange(len(start), device=start.device)[:, None]
        for _ in range(ceil(share * self.rounds)):
            noise = torch.randn(len(start), self.samples, *start.shape[1:], generator=generator)
            plans = mean[:, None] + std[:, None] * noise.to(start)
            plans[:, 1] = mean
            if not self.reuse_elites:
                plans[:, 0] = elites[:, 0]
            found = objective(plans.clamp_(-self.limit, self.limit))
            if self.reuse_elites and costs.numel():
                plans, found = torch.cat([plans, elites], 1), torch.cat([found, costs], 1)
            costs, order = found.topk(self.elites, largest=False)
            elites = plans[rows, order]
            mean, std = elites.mean(1), elites.std(1).clamp(min=self.min_std)
        return elites[:, 0], costs[:, 0]
