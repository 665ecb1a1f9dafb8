"""Seeing a window from the agent: with it at the origin, and about to move along x.

Pushing is the same everywhere and in every direction, and from here the predictor need not learn
that. It needs geometric slots, which start with a position and a direction in frame widths.
"""

import torch
from torch import Tensor


def _turned(vectors: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    """Pairs of x and y (B, ..., 2 k), turned by each row's angle (B,).

    Not as complex numbers, whose conjugates MPS has got wrong in silence (pytorch#184379).
    """
    x, y = vectors.unflatten(-1, (-1, 2)).unbind(-1)
    cos, sin = (part.view(-1, *[1] * (x.ndim - 1)) for part in (cos, sin))
    return torch.stack([x * cos - y * sin, x * sin + y * cos], -1).flatten(-2)


class View:
    def __init__(self, position: Tensor, actions: Tensor, arena: float) -> None:
        """From the agent's `position` (B, 2) in an `arena` so wide, and its `actions` (B, 2 k)."""
        x, y = actions.unflatten(1, (-1, 2)).sum(1).unbind(1)
        x = x + ((x == 0) & (y == 0))  # an agent that stays still is not turned
        length = x.hypot(y)
        self.turn, self.back = (x / length, -y / length), (x / length, y / length)
        self.proprio_origin = torch.nn.functional.pad(position, (0, 2))[:, None]
        self.slot_origin = torch.nn.functional.pad(position / arena - 0.5, (0, 2))[:, None, None]

    def enter(
        self, slots: Tensor, proprio: Tensor, actions: Tensor
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Slots (B, T, N, D), proprioception (B, T, 4) and actions (B, T, 2 k)."""
        slots = torch.cat(
            [_turned(slots[..., :4] - self.slot_origin, *self.turn), slots[..., 4:]], -1
        )
        proprio = _turned(proprio - self.proprio_origin, *self.turn)
        return slots, proprio, _turned(actions, *self.turn)

    def leave(self, slots: Tensor, proprio: Tensor) -> tuple[Tensor, Tensor]:
        poses = _turned(slots[..., :4], *self.back) + self.slot_origin
        proprio = _turned(proprio, *self.back) + self.proprio_origin
        return torch.cat([poses, slots[..., 4:]], -1), proprio
