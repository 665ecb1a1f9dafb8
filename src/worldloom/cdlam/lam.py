"""The latent action model: two adjacent frames to z, and the first frame and z to the second."""

import warnings
from collections.abc import Iterator

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from worldloom.cdlam.config import FLOW_CELL, LamConfig
from worldloom.cdlam.decoder import Decoder
from worldloom.data.sources.timelines import rates_differ
from worldloom.data.sources.video import resized
from worldloom.data.store.checkpoints import SavedModel
from worldloom.extensions.layered.holding import Holding
from worldloom.extensions.layered.warping import local_flow
from worldloom.extensions.planted_bias import PlantedBias
from worldloom.training.layers import Transformer
from worldloom.training.pixels import checked_frames, to_pixels

PAIRS_AT_ONCE = 64


def warn_of_rate(given: float | None, trained: float | None) -> None:
    if rates_differ(given, trained):
        warnings.warn(
            f"these frames are {given:.3g} a second, and the model was trained at {trained:.3g}: "
            "its latents will be of another scale. `worldloom ingest --fps` keeps fewer frames.",
            stacklevel=3,
        )


def model_pixels(frames: np.ndarray | Tensor, size: tuple[int, int], ndim: int) -> Tensor:
    """Frames (..., h, w, 3) uint8 of any size, with `ndim` dimensions or more, as pixels
    (..., 3, H, W). They are resized as the training frames were."""
    found = checked_frames(frames, None, ndim)
    if found.shape[-3:-1] != size:
        flat = [
            resized(frame, size) for frame in found.reshape(-1, *found.shape[-3:]).cpu().numpy()
        ]
        found = torch.from_numpy(np.array(flat, np.uint8)).view(*found.shape[:-3], *size, 3)
    return to_pixels(found)


class SavedLamConfig(LamConfig):
    size: tuple[PositiveInt, PositiveInt]
    fps: PositiveFloat | None = None  # older checkpoints do not say
    planted: bool = False
    cameras: tuple[str, ...] = ()  # those that it was trained on, where the data named them


class Lam(SavedModel):
    model_name = "lam"
    config_type = SavedLamConfig

    def __init__(self, config: SavedLamConfig) -> None:
        super().__init__()
        self.config: SavedLamConfig = config
        width = config.encoder.width
        patch = config.patch
        cells = config.patch // FLOW_CELL
        self.embed = nn.Conv2d(6, width, patch, patch)
        self.embed_flow = nn.Conv2d(2, width, cells, cells) if config.local_flow else None
        self.positions = nn.Parameter(
            0.1 * torch.randn(config.size[0] * config.size[1] // patch**2, width)
        )
        self.prompt = nn.Parameter(0.1 * torch.randn(width))
        self.encoder = Transformer(config.encoder)
        self.head = nn.Linear(width, 2 * config.learned_dim)
        with torch.no_grad():  # little noise at first, so that the decoder finds z worth reading
            self.head.bias[config.learned_dim :] = -5
        self.decoder = Decoder(
            config.decoder, config.size, config.learned_dim, frames=1, noisy=False
        )
        layers = config.decoder.layers
        self.holding = Holding(layers, config.size) if config.holding and layers else None
        self.planted = PlantedBias(config.learned_dim) if config.planted else None

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """Pixels (B, 3, H, W) in 0..1 to the mean and log variance of z's learned values."""
        cells = self.embed(torch.cat([first - 0.5, 2 * (second - first)], 1))
        if self.embed_flow:
            cells = cells + self.embed_flow(2 * local_flow(first, second))
        patches = cells.flatten(2).mT + self.positions
        tokens = torch.cat([self.prompt.expand(len(first), 1, -1), patches], 1)
        summary = self.encoder(tokens, outputs=slice(0, 1))[:, 0]
        mean, log_variance = self.head(summary).float().chunk(2, 1)
        return mean, log_variance.clamp(-10, 10)

    def _mean(self, first: Tensor, second: Tensor) -> Tensor:
        mean, _ = self(first, second)
        return mean + self.planted(first, second) if self.planted else mean

    def _in_blocks(self, pixels: Tensor) -> Iterator[Tensor]:
        return (block.to(self.prompt) for block in pixels.split(PAIRS_AT_ONCE))

    def _held(self, pixels: Tensor) -> Tensor:
        """(n, 1), or (n, 0) for a LAM that does not read holding."""
        if not self.holding:
            return self.prompt.new_zeros(len(pixels), 0)
        return torch.cat([self.holding.read(block)[0] for block in self._in_blocks(pixels)])[
            :, None
        ]

    @torch.no_grad()
    def between(self, first: Tensor, second: Tensor) -> Tensor:
        """The mean latent (n, Z) for any number of pixel pairs, each (n, 3, H, W)."""
        means = torch.cat(list(map(self._mean, self._in_blocks(first), self._in_blocks(second))))
        # In a video, each pair starts where the last one ended, and that frame is read once.
        after = self._held(second)
        before = after.roll(1, 0)
        if self.holding and (new := (first != second.roll(1, 0)).flatten(1).any(1)).any():
            before[new.to(before.device)] = self._held(first[new])
        return torch.cat([means, after - before], 1)

    def encode(self, frames: np.ndarray | Tensor, fps: float | None = None) -> Tensor:
        """The latent actions (T - 1, Z) between consecutive frames (T, H, W, 3) uint8.

        It warns if their rate, `fps` or an episode's own, is not the one it was trained at.
        """
        warn_of_rate(fps or getattr(frames, "fps", None), self.config.fps)
        pixels = model_pixels(frames, self.config.size, 4)
        if len(pixels) < 2:
            return self.prompt.new_zeros(0, self.config.latent_dim)
        return self.between(pixels[:-1], pixels[1:])
