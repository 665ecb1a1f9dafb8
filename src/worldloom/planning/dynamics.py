"""What the planner needs of a trained predictor."""

from typing import Any, Protocol

from torch import Tensor

from worldloom.nn.normaliser import Normaliser


class Dynamics(Protocol):
    """Its `config` has `history`, `frameskip`, `controls`, `encoder_id` and `by_place`."""

    config: Any
    proprio_normaliser: Normaliser

    @property
    def widest(self) -> int:
        """The values that a token takes in its widest layer."""

    def __call__(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """The next slots (B, 1, N, D) and proprioception (B, 1, P), from a history."""
