"""What a plan costs: how far the future that it leads to is from the goal."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor

from worldloom.planning.config import PlannerConfig
from worldloom.planning.matching import matched_error

# From n futures, as slots (n, T, N, D) and proprioception (n, T, P), and their goals' slots
# (n, N, D), to costs (n,).
OwnCost = Callable[[Tensor, Tensor, Tensor], Tensor]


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
