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
        config, going = self.config, torch.arange(len(start), device=start.device)
        mean, std, best = start.clone(), torch.full_like(start, config.std), start.clone()
        elite_costs = start.new_full((len(start), config.elites), torch.inf)
        for _ in range(config.rounds):
            noise = torch.randn(len(going), config.samples, *start.shape[1:], generator=generator)
            plans = mean[going, None] + std[going, None] * noise.to(start)
            plans[:, 0], plans[:, 1] = best[going], mean[going]
            plans.clamp_(-config.limit, config.limit)
            costs, order = objective(plans, going).topk(config.elites, largest=False)
            elites = plans[torch.arange(len(going), device=start.device)[:, None], order]
            mean[going], best[going] = elites.mean(1), elites[:, 0]
            std[going] = elites.std(1).clamp(min=config.min_std)
            before, elite_costs[going] = elite_costs[going].mean(1), costs
            if config.min_gain is not None:
                going = going[costs.mean(1) < (1 - config.min_gain) * before]
                if not len(going):
                    break
        return best, elite_costs[:, 0]
