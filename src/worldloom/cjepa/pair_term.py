"""What nearby objects do to one another, from each pair's relative geometry."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cjepa.config import PairConfig
from worldloom.nn.kernels import on_cpu
from worldloom.slots.geometry import EXTENT, ORIENTATION

PAIR_FEATURES = 22


class Kinematics(NamedTuple):
    """Each (..., N, 2). Lengths are in steps: how far an object typically moves a frame."""

    position: Tensor
    velocity: Tensor
    acceleration: Tensor


def _relative_to(vectors: Tensor, axis: Tensor) -> Tensor:
    """Vectors (..., 2) as their parts along and across a unit `axis` (..., 2)."""
    x, y = vectors.unbind(-1)
    cos, sin = axis.unbind(-1)
    return torch.stack([x * cos + y * sin, y * cos - x * sin], -1)


def _conjugate(axis: Tensor) -> Tensor:
    return torch.stack([axis[..., 0], -axis[..., 1]], -1)


class PairTerm(nn.Module):
    """An MLP on each ordered pair, faded with distance and summed for each object.

    It reads and writes vectors along the line between the pair, so what it learns of a collision
    in one direction holds in all.
    """

    def __init__(self, config: PairConfig, token_width: int) -> None:
        super().__init__()
        self.config = config
        self.geometry = nn.Linear(PAIR_FEATURES, config.width)
        self.roles = nn.Linear(token_width, 2 * config.width, bias=False)
        self.hidden = nn.Sequential(
            nn.SiLU(),
            nn.Linear(config.width, config.width),
            nn.SiLU(),
            nn.Linear(config.width, config.width),
            nn.SiLU(),
        )
        self.message = nn.Linear(config.width, token_width, bias=False)
        self.push = nn.Linear(config.width, 4, bias=False)
        nn.init.zeros_(self.push.weight)

    def forward(
        self, motion: Kinematics, slots: Tensor, roles: Tensor, active: Tensor, step: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each object's summed activations (F, N, width), and its push (F, N, 4), in F frames.

        A push is a shift, then a change of velocity. `slots` (F, N, D) give the outlines, `roles`
        is the layer of that name on the objects' tokens, and `step` is in frame widths.
        """
        frames, count = active.shape
        reach = self.config.reach / step
        with torch.no_grad():
            near = (motion.position[:, :, None] - motion.position[:, None]).norm(dim=-1) < reach
            near &= active[:, :, None] & active[:, None]
            near.diagonal(dim1=1, dim2=2).fill_(False)
        near = near.flatten()
        chosen = (
            near.nonzero()[:, 0] if on_cpu(near) else torch.arange(len(near), device=near.device)
        )
        first = chosen // count
        pairs = torch.stack([first, first // count * count + chosen % count], 1)

        def of_pairs(values: Tensor) -> Tensor:
            return values.flatten(0, 1).index_select(0, pairs.flatten()).unflatten(0, (-1, 2))

        vectors = of_pairs(torch.stack(motion, 2))
        offset = vectors[:, 1, 0] - vectors[:, 0, 0]
        distance = (offset.square().sum(1, keepdim=True) + 1e-6).sqrt()
        axis = offset / distance
        rates = _relative_to(vectors[:, :, 1:], axis[:, None, None])
        closing = rates[:, 1, 0] - rates[:, 0, 0]
        next_distance = ((closing + F.pad(distance, (0, 1))).square().sum(1, True) + 1e-6).sqrt()

        outlines = of_pairs(slots[..., EXTENT : ORIENTATION.stop])
        radii = outlines[..., 0] / step
        double = _relative_to(axis.detach(), _conjugate(axis.detach()))
        harmonics = torch.stack([double, _relative_to(double, _conjugate(double))], 1)
        facing = _relative_to(outlines[..., 1:].unflatten(2, (2, 2)), harmonics[:, None])
        gaps = torch.cat([distance, next_distance], 1) - radii.sum(1, keepdim=True)
        # A square's harmonic is about 0.1.
        features = [gaps, torch.tanh(2 * gaps), closing, rates.flatten(1), 10 * facing.flatten(1)]

        own, other = of_pairs(roles).unflatten(2, (2, -1)).diagonal(dim1=1, dim2=2).unbind(2)
        hidden = self.hidden(self.geometry(torch.cat(features, 1)) + own + other)
        hidden = hidden * (1 - (distance / reach).square())
        push = _relative_to(self.push(hidden).unflatten(1, (2, 2)), _conjugate(axis)[:, None])
        outputs = torch.cat([hidden, push.flatten(1)], 1)
        if not on_cpu(near):
            outputs = outputs * near[:, None]
        sums = outputs.new_zeros(frames * count, outputs.shape[1]).index_add(
            0, pairs[:, 0], outputs
        )
        activations, pushes = sums.unflatten(0, (frames, count)).split([self.config.width, 4], 2)
        return activations, pushes
