"""Which history tokens the predictor may not see. The first frame is always visible."""

import torch
from torch import Tensor

from worldloom.cjepa.config import MaskConfig


def _lowest(scores: Tensor, counts: Tensor) -> Tensor:
    """True at the `counts` (B,) lowest of each row of `scores` (B, L)."""
    return scores.argsort(1).argsort(1) < counts[:, None]


def _one_per_stretch(noise: Tensor, counts: Tensor) -> Tensor:
    """Cut each row of `noise` (B, L) into `counts` (B,) even stretches; pick a cell of each."""
    cells = noise.shape[1]
    stretch = torch.arange(cells) * counts[:, None] // cells
    ranks = noise.argsort(1)  # a permutation, so no ties
    highest = torch.zeros_like(ranks).scatter_reduce(1, stretch, ranks, "amax")
    return (ranks == highest.gather(1, stretch)) & (counts[:, None] > 0)


def _distance_to_tubes(centres: Tensor, frames: int, slots: int) -> Tensor:
    """Each cell's Chebyshev distance (B, frames * slots) to the nearest centre of (B, K, 2)."""
    grid = torch.cartesian_prod(torch.arange(frames), torch.arange(slots)) + 0.5
    offsets = grid[:, None] - (centres * torch.tensor([frames, slots]))[:, None]
    return offsets.abs().amax(-1).amin(-1)


def sample_masks(config: MaskConfig, batch: int, history: int, slots: int) -> Tensor:
    """A mask (batch, history, slots), True where masked, drawn from torch's global generator."""
    generator = None if config.redraw else torch.Generator().manual_seed(0)
    rows, frames = batch if config.redraw else 1, history - 1

    def noise(*shape: int) -> Tensor:
        return torch.rand(rows, *shape, generator=generator)

    objects = torch.full((rows,), config.num_slots)
    if config.count == "up_to":
        objects = torch.randint(config.num_slots + 1, (rows,), generator=generator)
    if config.strategy == "object":
        masked = _lowest(noise(slots), objects).repeat(1, frames)
    elif config.strategy == "token":
        masked = _one_per_stretch(noise(frames * slots), objects * frames)
    else:
        # Rectangles grow around random centres until together they hold the budget exactly.
        distance = _distance_to_tubes(noise(config.tubes, 2), frames, slots)
        masked = _lowest(distance + 1e-4 * noise(frames * slots), objects * frames)
    first_frame = torch.zeros(rows, slots, dtype=torch.bool)
    return torch.cat([first_frame, masked], 1).view(rows, history, slots).expand(batch, -1, -1)
