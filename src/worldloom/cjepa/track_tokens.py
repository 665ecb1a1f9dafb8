"""ALOE's tokens for slots with geometry: one for each stretch of an object's track."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cjepa.vqa_config import TrackConfig
from worldloom.slots.geometry import CENTRE, PRESENCE

MOTION = 5  # numbers for each frame
JOLT = 0.15  # in steps: a change of velocity that stands out from noise


class TrackTokens(nn.Module):
    """A token holds the object's mean slot, and each frame's presence, centre, speed and jolt.

    Two objects that collide are jolted in the same frame, which one step of attention can find.
    """

    step: Tensor

    def __init__(self, config: TrackConfig, width: int) -> None:
        super().__init__()
        self.config = config
        self.register_buffer("step", torch.ones(()))
        self.embed = nn.Linear(config.frames * MOTION, width, bias=False)

    def forward(self, slots: Tensor) -> tuple[Tensor, Tensor]:
        """Slots (B, T, N, D) to S stretches' means (B, S, N, D) and motion (B, S, N, width)."""
        present = slots[..., PRESENCE, None] > 0.5
        tracked = present[:, 1:] & present[:, :-1]
        velocity = slots[..., CENTRE].diff(dim=1) / self.step
        speed = velocity.norm(dim=-1, keepdim=True) * tracked
        jolt = velocity.diff(dim=1).norm(dim=-1, keepdim=True) * (tracked[:, 1:] & tracked[:, :-1])
        parts = [
            present / 2,
            (slots[..., CENTRE] - 0.5) * present,
            F.pad(torch.tanh(4 * speed) / 2, (0, 0, 0, 0, 1, 0)),
            F.pad(3 * torch.tanh(jolt / JOLT).pow(4), (0, 0, 0, 0, 1, 1)),
        ]
        stretches = -1, self.config.frames
        motion = torch.cat(parts, -1).unflatten(1, stretches).transpose(2, 3).flatten(3)
        frames = present.unflatten(1, stretches).sum(2).clamp(min=1)
        return (slots * present).unflatten(1, stretches).sum(2) / frames, self.embed(motion)
