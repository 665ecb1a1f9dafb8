"""The cross-entropy method, for many independent problems at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from worldloom.planning.config import CemConfig

# The costs (n, candidates) of plans (n, candidates, ...) for the problems with these numbers (n,).
Objective = Callable[[Tensor, Tensor], Tensor]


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
        active = torch.arange(len(start), device=start.device)
        mean = start.clone()
        std = torch.full_like(start, config.std)
        best = start.clone()
        elite_costs = start.new_full((len(start), config.elites), torch.inf)
        for _ in range(config.rounds):
            noise = torch.randn(len(active), config.samples, *start.shape[1:], generator=generator)
            plans = mean[active, None] + std[active, None] * noise.to(start)
            plans[:, 0], plans[:, 1] = best[active], mean[active]
            plans.clamp_(-config.limit, config.limit)
            costs, order = objective(plans, active).topk(config.elites, largest=False)
            elites = plans[torch.arange(len(active), device=start.device)[:, None], order]
            mean[active] = elites.mean(1)
            best[active] = elites[:, 0]
            std[active] = elites.std(1).clamp(min=config.min_std)
            before = elite_costs[active].mean(1)
            elite_costs[active] = costs
            if config.min_gain is not None:
                active = active[costs.mean(1) < (1 - config.min_gain) * before]
                if not len(active):
                    break
        return best, elite_costs[:, 0]
