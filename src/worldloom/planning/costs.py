"""What a plan costs: how far the future that it leads to is from the goal."""

from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from worldloom.planning.config import PlannerConfig
from worldloom.planning.matching import matched_error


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
