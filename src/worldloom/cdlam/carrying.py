"""Layers that the body takes up, carries and puts down.

Such a layer moves with the body while it is held, and else with the background. It is cut from
the first frame, where something loose lay within the body's reach at the moment that it was taken.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cdlam.warping import moved, near

KINDS = 2  # of things, each with a reach of its own
MAX_REACH = 0.2  # of the frame, from the body


def carried_motions(holding: Tensor, body: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """For whether the body is `holding` in each step (B, T), and its steps (B, T, 2, 3) over the
    background: whether each of its first holds has begun (B, T, count); how far it moved before
    that hold; and how far it has moved during it, both (B, T, count, 2, 3)."""
    holds = (holding & ~F.pad(holding, (1, -1))).cumsum(1)[..., None]
    turns = torch.arange(1, count + 1, device=holding.device)
    begun = holds >= turns
    lasting = (holds == turns) & holding[..., None]
    before, during = (
        (steps[..., None, None] * body[:, :, None]).cumsum(1) for steps in (~begun, lasting)
    )
    return begun, before, during


class Grasp(nn.Module):
    """Reads from a frame's features what is loose, and where the body can reach it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.maps = nn.Conv2d(channels, 2 * KINDS, 3, 1, 1)

    def forward(self, features: Tensor, approach: Tensor, body: Tensor) -> Tensor:
        """The opacities (B, n, count, 1, H, W) of what is taken after each `approach`
        (B, n, count, 2, 3), for features (B, C, H / 2, W / 2) and the `body` (B, 1, H, W)."""
        logits = F.interpolate(3 * self.maps(features.float()), scale_factor=2, mode="bilinear")
        loose, reach = logits.sigmoid().chunk(2, 1)
        reach = reach * near(body, round(MAX_REACH * min(body.shape[2:])))
        taken = (moved(reach, approach.flatten(1, 2)) * loose[:, None]).amax(2, keepdim=True)
        return taken.unflatten(1, approach.shape[1:3])
