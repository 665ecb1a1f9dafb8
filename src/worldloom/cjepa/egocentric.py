"""Seeing a window from the agent: with it at the origin, and about to move along x.

Pushing is the same everywhere and in every direction, and from here the predictor need not learn
that. It needs geometric slots, which start with a position and a direction in frame widths.
"""

import torch
from torch import Tensor


def _turned(vectors: Tensor, turn: Tensor) -> Tensor:
    """Pairs of x and y (B, ..., 2 k), each times the unit complex number `turn` (B,)."""
    pairs = torch.view_as_complex(vectors.unflatten(-1, (-1, 2)).contiguous())
    return torch.view_as_real(pairs * turn.view(-1, *[1] * (pairs.ndim - 1))).flatten(-2)


class View:
    def __init__(self, position: Tensor, actions: Tensor, arena: float) -> None:
        """From the agent's `position` (B, 2) in an `arena` so wide, and its `actions` (B, 2 k)."""
        heading = actions.unflatten(1, (-1, 2)).sum(1)
        self.turn = torch.exp(-1j * torch.atan2(heading[:, 1], heading[:, 0]))
        self.proprio_origin = torch.nn.functional.pad(position, (0, 2))[:, None]
        self.slot_origin = torch.nn.functional.pad(position / arena - 0.5, (0, 2))[:, None, None]

    def enter(
        self, slots: Tensor, proprio: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Slots (B, T, N, D), proprioception (B, T, 4) and actions (B, T, 2 k)."""
        slots = torch.cat(
            [_turned(slots[..., :4] - self.slot_origin, self.turn), slots[..., 4:]], -1
        )
        return slots, _turned(proprio - self.proprio_origin, self.turn), _turned(actions, self.turn)

    def leave(self, slots: Tensor, proprio: Tensor) -> tuple[Tensor, Tensor]:
        back = self.turn.conj()
        slots = torch.cat([_turned(slots[..., :4], back) + self.slot_origin, slots[..., 4:]], -1)
        return slots, _turned(proprio, back) + self.proprio_origin
