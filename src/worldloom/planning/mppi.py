"""Model predictive path integral control, for many independent problems at once."""

from dataclasses import dataclass

import torch
from torch import Tensor

from worldloom.planning.cem import Objective
from worldloom.planning.config import CemConfig, MppiConfig


def path_weights(costs: Tensor, temperature: float) -> Tensor:
    """softmax(-cost / λ) over candidates (problems, n). A cost has no fixed units, so λ is the
    `temperature` times how far the median cost is above the least."""
    above = costs - costs.amin(1, keepdim=True)
    return (-above / (temperature * above.quantile(0.5, 1, keepdim=True) + 1e-12)).softmax(1)


@dataclass(frozen=True)
class Mppi:
    """Every candidate moves the mean, by its weight. The search's sizes are those of `search`."""

    search: CemConfig
    config: MppiConfig

    def solve(
        self, objective: Objective, start: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        search = self.search
        every = torch.arange(len(start), device=start.device)
        mean = best = start
        for turn in range(search.rounds):
            std = max(search.min_std, search.std * self.config.cooling**turn)
            noise = torch.randn(len(start), search.samples, *start.shape[1:], generator=generator)
            plans = mean[:, None] + std * noise.to(start)
            plans[:, 0], plans[:, 1] = best, mean
            plans.clamp_(-search.limit, search.limit)
            costs = objective(plans, every).float()
            weights = path_weights(costs, self.config.temperature)
            mean = (weights.view(*costs.shape, *[1] * (start.ndim - 1)) * plans).sum(1)
            best = plans[every, costs.argmin(1)]
        return best, costs.amin(1)
