"""The `layered` LAM: a transformer on the stacked pair and its rough flow, over moving layers.

Its pretraining adds two priors to the paper's loss: a cost on the moving layers' area, and at first
the motion prior.
"""

from collections.abc import Iterable, Mapping
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cdlam.config import KL_WEIGHT
from worldloom.cdlam.lam import (
    FIRST_LOG_VARIANCE,
    BaseLam,
    PretrainingObjective,
    SavedBaseLamConfig,
    pretraining_loss,
    sample,
)
from worldloom.extensions.layered.config import FLOW_CELL, LayeredLamConfig, LayeredLamPretraining
from worldloom.extensions.layered.decoder import LayeredDecoder
from worldloom.extensions.layered.holding import Holding
from worldloom.extensions.layered.warping import local_flow
from worldloom.training.layers import Transformer
from worldloom.training.pixels import to_pixels

MOTION_PRIOR_WEIGHT = 0.1  # at first
CHANGE_WINDOW, CHANGE_RATIO = 5, 2  # pixels a side, and times the pair's mean squared change


def motion_prior(movers: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """MSE between the moving layers' cover (B, 1, H, W) and where a pair changes most.

    Reconstruction is nearly as good when the moving layer is the scene and the background is the
    body. Without this term, the first weights decide between the two.
    """
    squares = (second - first).square().mean(1, keepdim=True)
    change = F.avg_pool2d(squares, CHANGE_WINDOW, 1, CHANGE_WINDOW // 2)
    changed = change > CHANGE_RATIO * change.mean((2, 3), keepdim=True)
    return F.mse_loss(movers, changed.to(movers))


class SavedLayeredLamConfig(LayeredLamConfig, SavedBaseLamConfig):
    pass


class LayeredLam(BaseLam):
    """A transformer reads a prompt token and the pair's patches. The prompt's output gives z."""

    model_name = "layered_lam"
    config_type = SavedLayeredLamConfig
    config: SavedLayeredLamConfig

    def __init__(self, config: SavedLayeredLamConfig) -> None:
        super().__init__()
        self.config = config
        width, cells = config.encoder.width, config.patch // FLOW_CELL
        self.embed = nn.Conv2d(6, width, config.patch, config.patch)
        self.embed_flow = nn.Conv2d(2, width, cells, cells) if config.local_flow else None
        self.positions = nn.Parameter(
            0.1 * torch.randn(config.size[0] * config.size[1] // config.patch**2, width)
        )
        self.prompt = nn.Parameter(0.1 * torch.randn(width))
        self.encoder = Transformer(config.encoder)
        self.head = nn.Linear(width, 2 * config.learned_dim)
        nn.init.constant_(self.head.bias[config.learned_dim :], FIRST_LOG_VARIANCE)
        self.decoder = LayeredDecoder(
            config.decoder, config.size, config.learned_dim, 1, noisy=False
        )
        layers = config.decoder.layers
        self.holding = Holding(layers, config.size) if config.holding and layers else None

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        cells = self.embed(torch.cat([first - 0.5, 2 * (second - first)], 1))
        if self.embed_flow:
            cells = cells + self.embed_flow(2 * local_flow(first, second))
        patches = cells.flatten(2).mT + self.positions
        tokens = torch.cat([self.prompt.expand(len(first), 1, -1), patches], 1)
        summary = self.encoder(tokens, outputs=slice(0, 1))[:, 0]
        mean, log_variance = self.head(summary).float().chunk(2, 1)
        return mean, log_variance.clamp(-10, 10)

    def decode(self, first: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        warp = self.decoder.warp(first, latents[:, None])
        return self.decoder.finish(warp.frames, latents[:, None])[:, 0], warp.penalty

    def loss(
        self, frames: Tensor, kl_weight: float = KL_WEIGHT, prior_weight: Tensor | float = 0
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """MSE + β KL + sparsity · the moving layers' area + `prior_weight` · the motion prior."""
        first, second = to_pixels(frames).unbind(1)
        mean, log_variance = self(first, second)
        latents = sample(mean, log_variance)[:, None]
        warp = self.decoder.warp(first, latents)
        predicted = self.decoder.finish(warp.frames, latents)[:, 0]
        loss, terms = pretraining_loss(predicted, second, mean, log_variance, kl_weight)
        prior = 0 if warp.movers is None else motion_prior(warp.movers, first, second)
        return loss + warp.penalty + prior_weight * prior, terms

    @torch.no_grad()
    def between(self, first: Tensor, second: Tensor) -> Tensor:
        """With `holding`, z's last value is the change in how surely the body holds something."""
        means = super().between(first, second)
        if not (holding := self.holding):
            return means

        def held(pixels: Tensor) -> Tensor:
            return torch.cat([holding.read(block)[0] for block in self._in_blocks(pixels)])[:, None]

        # In a video, each pair starts where the last one ended, and that frame is read once.
        after = held(second)
        before = after.roll(1, 0)
        if (new := (first != second.roll(1, 0)).flatten(1).any(1)).any():
            before[new.to(before.device)] = held(first[new])
        return torch.cat([means, after - before], 1)


class LayeredPretrainingObjective(PretrainingObjective):
    """The motion prior fades to nothing over the first `motion_prior` share of the steps.

    Validation goes without it, so that checkpoints can be compared.
    """

    lam_type = LayeredLam
    lam: LayeredLam

    def __init__(self, config: LayeredLamPretraining, videos: Mapping[str, Any]) -> None:
        super().__init__(config, videos)
        self.step = nn.Buffer(torch.zeros((), dtype=torch.long))
        self.prior_steps = config.motion_prior * config.train.steps

    def loss(self, frames: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        if not (self.training and self.prior_steps):
            return super().loss(frames)
        self.step.add_(1)
        weight = MOTION_PRIOR_WEIGHT * (1 - self.step / self.prior_steps).relu()
        return self.lam.loss(self._transposed(frames), self.config.kl_weight, weight)

    def finish(self, frames: Iterable[Tensor]) -> None:
        if self.lam.holding and self.lam.decoder.layers:
            self.lam.holding.fit(self.lam.decoder.layers, frames)
