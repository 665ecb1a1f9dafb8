"""What a plan costs: how far the slots that it leads to are from the goal's."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from worldloom.planning.config import PlannerConfig

# From n futures, as slots (n, T, N, D) and proprioception (n, T, P), and their goals' slots
# (n, N, D), to costs (n,).
OwnCost = Callable[[Tensor, Tensor, Tensor], Tensor]


def least_assignment(costs: Tensor) -> Tensor:
    """The least total (...,) over one-to-one pairings of the rows and columns of (..., N, N).

    Exact, by dynamic programming over the sets of columns used. The loops are over slots only.
    """
    best = {0: costs.new_zeros(costs.shape[:-2])}
    for row in costs.movedim((-2, -1), (0, 1)):
        extended: dict[int, Tensor] = {}
        for used, total in best.items():
            for column, cost in enumerate(row):
                if (taken := used | 1 << column) != used:
                    extended[taken] = (
                        torch.minimum(extended[taken], total + cost)
                        if taken in extended
                        else total + cost
                    )
        best = extended
    return best.popitem()[1]


def matched_error(slots: Tensor, goal: Tensor) -> Tensor:
    """The MSE (...,) of slots (..., N, D) from the `goal` slots that they are best paired with."""
    return (
        least_assignment((slots[..., None, :] - goal[..., None, :, :]).square().mean(-1))
        / slots.shape[-2]
    )


@dataclass(frozen=True)
class GoalCost:
    """Matched slot MSE at the end, plus shares of its mean on the way and of proprioception's.

    It takes futures (episodes, candidates, T, N, D) and (..., T, P) to (episodes, candidates).
    """

    slots: Tensor
    proprio: Tensor
    proprio_std: Tensor
    config: PlannerConfig
    by_place: bool  # compare tokens index by index

    def __call__(self, slots: Tensor, proprio: Tensor) -> Tensor:
        slots = slots if self.config.path_weight else slots[:, :, -1:]
        goal = self.slots[:, None, None]
        errors = (
            (slots - goal).square().mean((-2, -1)) if self.by_place else matched_error(slots, goal)
        )
        proprio_error = (
            ((proprio[:, :, -1] - self.proprio[:, None]) / self.proprio_std).square().mean(-1)
        )
        return (
            errors[..., -1]
            + self.config.path_weight * errors.mean(-1)
            + self.config.proprio_weight * proprio_error
        )
