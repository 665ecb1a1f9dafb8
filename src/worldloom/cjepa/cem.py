"""The cross-entropy method, for many independent problems at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from worldloom.cjepa.config import CemConfig

# The costs (problems, candidates) of plans (problems, candidates, ...).
Objective = Callable[[Tensor], Tensor]


class Solver(Protocol):
    def solve(
        self, objective: Objective, start: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """From first guesses (problems, ...) to the best plans found, and their costs."""


@dataclass(frozen=True)
class Cem:
    config: CemConfig

    def solve(
        self, objective: Objective, start: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        config = self.config
        mean, std, best = start, torch.full_like(start, config.std), start
        rows = torch.arange(len(start), device=start.device)[:, None]
        for _ in range(config.rounds):
            noise = torch.randn(len(start), config.samples, *start.shape[1:], generator=generator)
            plans = mean[:, None] + std[:, None] * noise.to(start)
            plans[:, 0], plans[:, 1] = best, mean
            costs, order = objective(plans.clamp_(-config.limit, config.limit)).topk(
                config.elites, largest=False
            )
            elites = plans[rows, order]
            mean, std, best = elites.mean(1), elites.std(1).clamp(min=config.min_std), elites[:, 0]
        return best, costs[:, 0]
