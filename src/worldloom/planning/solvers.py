"""CEM, with or without Gauss-Newton steps, and MPPI, for many independent problems at once."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from worldloom.planning.config import COLD_FACTOR, CemConfig, MppiConfig

# The costs (n, candidates) of plans (n, candidates, ...) for the problems with these numbers (n,).
Objective = Callable[[Tensor, Tensor], Tensor]
DAMPINGS = (0.01, 0.1, 1.0)  # a Gauss-Newton step is tried with each
RIDGE = 0.01
WARM_SHARE = 0.4  # of the spread, for the blocks that the last plan already holds
RANK_OFFSET = 4  # so that the best few candidates weigh about the same


@dataclass(frozen=True)
class LeastSquares:
    """An objective whose cost is a sum of squared errors.

    `pieces` yields the errors (plans, E) of a few plans at a time, so costs take little memory.
    """

    pieces: Callable[[Tensor, Tensor], Iterable[Tensor]]

    def __call__(self, plans: Tensor, problems: Tensor) -> Tensor:
        costs = [errors.square().sum(1) for errors in self.pieces(plans, problems)]
        return torch.cat(costs).view(plans.shape[:2])

    def errors(self, plans: Tensor, problems: Tensor) -> Tensor:
        return torch.cat(list(self.pieces(plans, problems))).unflatten(0, plans.shape[:2])


class Solver(Protocol):
    def solve(
        self, objective: Objective, start: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        """From first guesses (problems, ...) to the best plans found, and their costs."""


def _damped_solution(matrix: Tensor, damping: float, right: Tensor) -> Tensor:
    """(M + λI)⁻¹ right, where λ is the `damping` times the mean of M's diagonal."""
    scale = matrix.diagonal(0, 1, 2).mean(1)[:, None, None]
    identity = torch.eye(matrix.shape[1], device=matrix.device)
    return torch.linalg.solve(matrix + (damping * scale + 1e-12) * identity, right)


def gauss_newton_steps(plans: Tensor, errors: Tensor) -> Tensor:
    """New plans (n, dampings, ...), from tried ones (n, candidates, ...) and their errors.

    The Jacobian J at the best plan is fitted to the other candidates, of which the near and the
    good weigh most. So it takes no gradient and no further rollout. A step is -(JᵀJ + λI)⁻¹ Jᵀe.
    """
    with torch.autocast(plans.device.type, enabled=False):
        errors = errors.float()
        order = errors.square().sum(2).argsort(1)
        rows = torch.arange(len(plans), device=plans.device)[:, None]
        best, left = plans[rows, order[:, :1]], errors[rows, order[:, :1]]
        moves = (plans - best).flatten(2)
        distances = moves.square().sum(2, keepdim=True)
        nearness = 1 / (distances + 0.1 * distances.mean(1, keepdim=True) + 1e-12)
        weighted = (moves * nearness / (order.argsort(1)[..., None] + RANK_OFFSET)).mT
        slopes = _damped_solution(weighted @ moves, RIDGE, weighted @ (errors - left))
        curvature, gradient = slopes @ slopes.mT, slopes @ left.mT
        steps = [_damped_solution(curvature, damping, gradient) for damping in DAMPINGS]
    return torch.cat([best - step.view_as(best) for step in steps], 1)


@dataclass(frozen=True)
class Cem:
    """With `gauss_newton` and a `LeastSquares` objective, a round also tries the steps that the
    round before suggests. Those steps are local, so a search from nothing starts with more
    samples, and one from an earlier plan stays nearer to it."""

    config: CemConfig
    gauss_newton: bool = False

    def solve(
        self, objective: Objective, start: Tensor, generator: torch.Generator
    ) -> tuple[Tensor, Tensor]:
        config = self.config
        guide = objective if self.gauss_newton and isinstance(objective, LeastSquares) else None
        active = every = torch.arange(len(start), device=start.device)
        mean = start.clone()
        std = config.std * torch.where(start == 0, 1, WARM_SHARE if guide else 1).to(start)
        best = start.clone()
        elite_costs = start.new_full((len(start), config.elites), torch.inf)
        steps = None
        for turn in range(config.rounds):
            cold = guide and turn == 0 and not start.any()
            samples = config.samples * (COLD_FACTOR if cold else 1)
            noise = torch.randn(len(active), samples, *start.shape[1:], generator=generator)
            plans = mean[active, None] + std[active, None] * noise.to(start)
            if config.returns == "best":
                plans[:, 0], plans[:, 1] = best[active], mean[active]
            else:
                plans[:, 0] = mean[active]
            if steps is not None:  # a third of a small search, at most
                count = min(len(DAMPINGS), config.samples // 3)
                plans[:, -count:] = steps[active, -count:]
            if config.limit:
                plans.clamp_(-config.limit, config.limit)
            if guide:
                errors = guide.errors(plans, active)
                costs = errors.square().sum(2)
                steps = start.new_empty(len(start), len(DAMPINGS), *start.shape[1:])
                steps[active] = gauss_newton_steps(plans, errors)
            else:
                costs = objective(plans, active)
            costs, order = costs.topk(config.elites, largest=False)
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
        if config.returns == "mean":
            return mean, objective(mean[:, None], every)[:, 0]
        return best, elite_costs[:, 0]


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
            if search.limit:
                plans.clamp_(-search.limit, search.limit)
            costs = objective(plans, every).float()
            weights = path_weights(costs, self.config.temperature)
            mean = (weights.view(*costs.shape, *[1] * (start.ndim - 1)) * plans).sum(1)
            best = plans[every, costs.argmin(1)]
        return best, costs.amin(1)
