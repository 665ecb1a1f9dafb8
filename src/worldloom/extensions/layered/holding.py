"""Reading from one frame whether the body holds something, with no labels.

A LAM's moving layer covers the body and what it holds. The held part is the one whose colours
mostly stay still elsewhere. So this needs a body that is coloured unlike the things it handles.
"""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from worldloom.extensions.layered.config import LayersConfig
from worldloom.extensions.layered.decoder import Holds, MotionLayers
from worldloom.extensions.layered.warping import near

LEVELS = 16  # of each colour channel
# As shares of a whole grasp or release: the least that counts as one, and what surely ends it.
LEAST, WHOLE = 0.3, 0.9


def _colour_bins(frame: Tensor) -> Tensor:
    red, green, blue = (frame * LEVELS).long().clamp(0, LEVELS - 1).split(1, 1)
    return (red * LEVELS + green) * LEVELS + blue


def holding_steps(at_first: Tensor, changes: Tensor) -> Tensor:
    """Whether something is held in each step (B, T), given `at_first` (B,) and `changes` (B, T).

    Fingers take several steps to close or open, and that counts once they have finished.
    """
    holding = at_first
    pending = torch.zeros_like(changes[:, 0])
    steps = []
    for change in changes.unbind(1):
        finished = (change * pending.sign() < LEAST) | (pending.abs() > WHOLE)
        holding = torch.where(finished & (pending.abs() > LEAST), pending > 0, holding)
        pending = pending * ~finished + change
        steps.append(holding)
    return torch.stack(steps, 1)


class Holding(nn.Module):
    """It is fitted once, after the LAM's pretraining, and no later stage changes it."""

    moves: Tensor

    def __init__(self, config: LayersConfig, size: tuple[int, int]) -> None:
        super().__init__()
        self.layers = MotionLayers(config, size, latent_dim=1).requires_grad_(False)
        self.register_buffer("moves", torch.ones(LEVELS**3))  # by colour: the share that does

    @torch.no_grad()
    def fit(self, layers: MotionLayers, frames: Iterable[Tensor]) -> None:
        """To a trained LAM's `layers`, and blocks of pixels (n, 3, H, W)."""
        self.layers.start_from(layers)
        moving, seen = torch.zeros(2, LEVELS**3)
        for block in frames:
            bins = _colour_bins(block).flatten()
            movers = self.layers.movers(block.to(self.moves.device)).cpu()
            moving += bins.bincount(movers.flatten(), len(moving))
            seen += bins.bincount(minlength=len(seen))
        self.moves.copy_(moving / (seen + 1))

    @torch.no_grad()
    def read(self, frame: Tensor) -> tuple[Tensor, Tensor]:
        """For pixels (B, 3, H, W): how surely something is held (B,), and the body (B, 1, H, W)."""
        movers = self.layers.movers(frame)
        foreign = movers * (1 - self.moves[_colour_bins(frame)])
        core = -near(-foreign, 1)  # without the body's edges and small marks
        held = (core - 0.5).relu().sum((1, 2, 3)).clamp(max=1)
        return held, ((near(movers, 1) > 0.5) & (near(core, 1) <= 0.5)).float()

    def forward(self, frame: Tensor, changes: Tensor) -> Holds:
        """From the first frame on, under `changes` (B, T): 1 for a grasp, and -1 for a release."""
        held, body = self.read(frame)
        return Holds(holding_steps(held > 0.5, changes.float()), body)
