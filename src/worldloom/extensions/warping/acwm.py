"""The `warping` ACWM. Frame t is the first frame, splatted along a dense flow, plus a residual.

    flow_t(p) = Σ_k w_k(p) A_kt p

The weights w are read from the first frame, and sum to 1 at each pixel p. Each affine motion A is a
sum of steps, which a causal transformer reads from the latents. Blending lets parts bend, and lets
a moving camera give parallax. Where pixels meet, a learned depth says which is in front.
"""

from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cdlam.acwm import BaseAcwm, SavedBaseAcwmConfig
from worldloom.cdlam.lam import BaseLam
from worldloom.extensions.warping.config import CELL, WarpingAcwmConfig, WarpingAcwmPretraining
from worldloom.extensions.warping.splatting import chained, pixel_centres, splatted
from worldloom.training.layers import Normaliser, Transformer, conv_relu, enlarging
from worldloom.training.pixels import filled, robust_error, to_pixels
from worldloom.training.whole_batch import uniform

STEP_UNITS = [0.04, 0.04, 0.06]  # what a unit of output is, in half frames: by x, by y and by 1
RESIDUAL_UNIT = 0.1
MAX_DEPTH = 3  # in log weight, either way
COVERED = 0.25  # of a pixel: with less, it is a hole
RIDGE = 1e-3


class SavedWarpingAcwmConfig(WarpingAcwmConfig, SavedBaseAcwmConfig):
    pass


class Drawn(NamedTuple):
    """For n steps: their `pixels` (B, n, 3, H, W); the residual outside holes, where it `repaints`
    what the first frame shows; and their `flows` (B, n, 2, H, W), in half frames."""

    pixels: Tensor
    repaints: Tensor
    flows: Tensor


class Residual(nn.Module):
    """Draws what the first frame does not show. It sees no fine texture, so it cannot erase any."""

    def __init__(self, size: tuple[int, int], channels: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Sequential(nn.AvgPool2d(4), nn.Conv2d(4, channels, 3, 1, 1))
        self.positions = nn.Parameter(0.1 * torch.randn(channels, size[0] // 4, size[1] // 4))
        self.condition = nn.Linear(width, channels)
        self.draw = nn.Sequential(
            conv_relu(channels, channels), conv_relu(channels, channels), enlarging(channels, 3, 4)
        )

    def forward(self, warped: Tensor, holes: Tensor, states: Tensor) -> Tensor:
        """(B, 3, H, W), for such pixels, their holes (B, 1, H, W) and their step's (B, width)."""
        cells = self.embed(torch.cat([4 * (warped - 0.5), 2 * holes], 1).detach())
        return (
            RESIDUAL_UNIT
            * self.draw(cells + self.positions + self.condition(states)[..., None, None]).float()
        )


class WarpingAcwm(BaseAcwm):
    model_name = "warping_acwm"
    config_type: ClassVar[Any] = SavedWarpingAcwmConfig
    config: SavedWarpingAcwmConfig
    also_reads = ("flow",)

    def __init__(self, config: SavedWarpingAcwmConfig) -> None:
        super().__init__()
        self.config = config
        fine, width = config.channels, config.transformer.width
        self.latents = Normaliser(config.latent_dim)
        self.embed_latent = nn.Linear(config.latent_dim, width)
        self.to_half = nn.Sequential(nn.PixelUnshuffle(2), conv_relu(12, fine))
        self.to_quarter = conv_relu(fine, 2 * fine, 2)
        self.to_tokens = nn.Conv2d(2 * fine, width, 2, 2)
        cells = config.size[0] * config.size[1] // CELL**2
        self.positions = nn.Parameter(0.1 * torch.randn(cells, width))
        self.transformer = Transformer(config.transformer)
        self.from_tokens = enlarging(width, 2 * fine)
        self.from_quarter = nn.Sequential(conv_relu(2 * fine, 2 * fine), enlarging(2 * fine, fine))
        self.from_half = nn.Sequential(conv_relu(fine, fine), enlarging(fine, config.motions + 1))
        self.steer = nn.Linear(2 * width, 6 * config.motions)
        self.steer.weight.data *= 0.1
        self.steer.bias.data.zero_()
        self.units = nn.Buffer(torch.tensor(STEP_UNITS), persistent=False)
        self.residual = Residual(config.size, 2 * fine, width)

    @torch.no_grad()
    def reading(self, latents: np.ndarray, before: np.ndarray | None = None) -> Self:
        """Its first layer is fitted so that these latents mean to it what those `before` did."""
        copy = super().reading(latents)
        meant = None if before is None else self._codes(torch.from_numpy(before).float())
        copy.latents.fit([latents])
        if meant is not None:
            inputs = copy.latents(torch.from_numpy(latents).float())
            gram = inputs.T @ inputs + RIDGE * len(inputs) * torch.eye(inputs.shape[1])
            copy.embed_latent.weight.copy_(torch.linalg.solve(gram, inputs.T @ meant).T)
            copy.embed_latent.bias.copy_(meant.mean(0))
        return copy

    def _codes(self, latents: Tensor) -> Tensor:
        return self.embed_latent(self.latents(latents))

    def _read(self, frame: Tensor, latents: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The logits of w and depth (B, motions + 1, H, W); each step's state (B, T, width); and
        the sums of the steps so far (B, T, 6 motions)."""
        half = self.to_half(4 * (frame - 0.5))
        quarter = self.to_quarter(half)
        cells, codes = self.to_tokens(quarter), self._codes(latents)
        tokens = torch.cat([cells.flatten(2).mT + self.positions, codes], 1)
        # Cells see each other. A step sees them, and the steps up to itself.
        count = len(self.positions)
        order = (torch.arange(tokens.shape[1], device=frame.device) - count).clamp(min=-1)
        read, states = self.transformer(tokens, order[:, None] >= order).tensor_split([count], 1)
        quarter = quarter + self.from_tokens(read.mT.unflatten(2, cells.shape[2:]))
        maps = self.from_half(half + self.from_quarter(quarter)).float()
        if (side := self.config.flow_cell) > 1:
            maps = F.interpolate(F.avg_pool2d(maps, side), frame.shape[2:], mode="bilinear")
        with torch.autocast(frame.device.type, enabled=False):
            return maps, states, self.steer(torch.cat([states, codes], 2).float()).cumsum(1)

    def _drawn(self, frame: Tensor, maps: Tensor, states: Tensor, sums: Tensor) -> Drawn:
        batch, count = sums.shape[:2]
        height, width = frame.shape[2:]
        with torch.autocast(frame.device.type, enabled=False):
            places = F.pad(pixel_centres(height, width, frame.device), (0, 0, 0, 0, 0, 1), value=1)
            bases = (3 * maps[:, :-1, None]).softmax(1) * (places * self.units[:, None, None])
            flows = sums.reshape(batch, 2 * count, -1) @ bases.flatten(3).flatten(1, 2)
            flows = flows.view(batch, count, 2, height, width)
            front = (MAX_DEPTH * maps[:, -1:].tanh()).exp()
            values = torch.cat([frame * front, front, torch.ones_like(front)], 1)
            in_pixels = torch.stack([flows[:, :, 0] * width, flows[:, :, 1] * height], 2) / 2
            landed = splatted(values.repeat_interleave(count, 0), in_pixels.flatten(0, 1))
            colours, weight, area = landed.split([3, 1, 1], 1)
            warped, known = colours / (weight + 1e-4), (area / COVERED).clamp(max=1)
            warped = filled(warped, known).lerp(warped, known)
        residual = self.residual(warped, 1 - known, states.flatten(0, 1))
        pixels, repaints = warped + residual, residual * known.detach()
        return Drawn(
            pixels.unflatten(0, (batch, count)), repaints.unflatten(0, (batch, count)), flows
        )

    def _error(
        self, first: Tensor, future: Tensor, latents: Tensor, steps: Tensor | None = None
    ) -> Tensor:
        """Of some frames of each window. `steps` (B, T, h, w, 2) are the video's optical flow, in
        half frames. It guides a motion that is too large for the pixels' gradients to find."""
        config, scale = self.config, self.config.robust_scale
        order = uniform(future.shape[:2], future.device).argsort(1)
        some = (
            torch.arange(len(first), device=first.device)[:, None],
            order[:, : config.drawn_frames],
        )
        maps, states, sums = self._read(first, latents)
        drawn, repainted, flows = self._drawn(first, maps, states[some], sums[some])
        error = robust_error(drawn - to_pixels(future[some]), scale).mean()
        # Where the future is in doubt, a residual that cost nothing would fade the picture.
        error = error + config.repaint_cost * 4 * robust_error(repainted, scale / 4).mean()
        if steps is None or not config.flow_weight:
            return error
        with torch.autocast(first.device.type, enabled=False):
            seen, inside = chained(steps[:, : future.shape[1]].movedim(-1, 2).float())
        guide = torch.cat([seen[some], inside[some]], 2).flatten(0, 1)
        guide = F.interpolate(guide, first.shape[2:], mode="bilinear").unflatten(0, flows.shape[:2])
        apart = robust_error(flows - guide[:, :, :2], scale)
        return error + config.flow_weight * (apart * guide[:, :, 2:]).mean()

    def forward(
        self, frame: Tensor, latents: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        """Pixels (B, 3, H, W) and up to `frames` latents (B, T, Z) to pixels (B, T, 3, H, W)."""
        return self._drawn(frame, *self._read(frame, latents)).pixels


def new_acwm(config: WarpingAcwmPretraining, lam: BaseLam) -> WarpingAcwm:
    return WarpingAcwm.for_lam(config.model, lam.config)
