"""The latent action model: two adjacent frames to z, and the first frame and z to the second."""

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from worldloom.cdlam.config import DecoderConfig
from worldloom.cdlam.decoder import Decoder
from worldloom.nn.config import TransformerConfig
from worldloom.nn.layers import Transformer
from worldloom.nn.pixels import checked_frames, to_pixels
from worldloom.pipeline.params import Section
from worldloom.store.checkpoints import SavedModel
from worldloom.training.config import TrainConfig

PAIRS_AT_ONCE = 64
FLOW_CELL = 4  # pixels a side
# Keeps the flow of a flat region near 0. In squared intensity a pixel.
FLOW_DAMPING = 2e-4


class LamConfig(Section):
    latent_dim: PositiveInt
    patch: int = Field(gt=0, multiple_of=FLOW_CELL)
    local_flow: bool
    encoder: TransformerConfig
    decoder: DecoderConfig


class SavedLamConfig(LamConfig):
    size: tuple[PositiveInt, PositiveInt]


def local_flow(first: Tensor, second: Tensor) -> Tensor:
    """One Lucas-Kanade step: (B, 2, H / 4, W / 4), x and y in units of two pixels."""
    first, second = (
        F.avg_pool2d(frame, 4, 2, 1, count_include_pad=False) for frame in (first, second)
    )
    dy, dx = torch.gradient((first + second) / 2, dim=(2, 3))
    dt = second - first
    products = torch.stack([dx * dx, dx * dy, dy * dy, dx * dt, dy * dt], 1).mean(2)
    xx, xy, yy, xt, yt = F.avg_pool2d(products, 4, 2, 1).unbind(1)
    xx, yy = xx + FLOW_DAMPING, yy + FLOW_DAMPING
    return torch.stack([xy * yt - yy * xt, xy * xt - xx * yt], 1) / (xx * yy - xy * xy)[:, None]


class Lam(SavedModel):
    model_name = "lam"
    config_type = SavedLamConfig
    renamed = (("painter", "video_transformer"),)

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
        self.head = nn.Linear(width, 2 * config.latent_dim)
        with torch.no_grad():  # little noise at first, so that the decoder finds z worth reading
            self.head.bias[config.latent_dim :] = -5
        self.decoder = Decoder(
            config.decoder, config.size, config.latent_dim, frames=1, noisy=False
        )

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """Pixels (B, 3, H, W) in 0..1 to z's mean and log variance, each (B, Z)."""
        cells = self.embed(torch.cat([first - 0.5, 2 * (second - first)], 1))
        if self.embed_flow:
            cells = cells + self.embed_flow(2 * local_flow(first, second))
        patches = cells.flatten(2).mT + self.positions
        tokens = torch.cat([self.prompt.expand(len(first), 1, -1), patches], 1)
        summary = self.encoder(tokens, outputs=slice(0, 1))[:, 0]
        mean, log_variance = self.head(summary).float().chunk(2, 1)
        return mean, log_variance.clamp(-10, 10)

    @torch.no_grad()
    def between(self, first: Tensor, second: Tensor) -> Tensor:
        """The mean latent (n, Z) for any number of pixel pairs, each (n, 3, H, W)."""
        blocks = zip(first.split(PAIRS_AT_ONCE), second.split(PAIRS_AT_ONCE), strict=True)
        return torch.cat([self(a.to(self.prompt), b.to(self.prompt))[0] for a, b in blocks])

    def encode(self, frames: np.ndarray | Tensor) -> Tensor:
        """The latent actions (T - 1, Z) between consecutive frames (T, H, W, 3) uint8."""
        pixels = to_pixels(checked_frames(frames, self.config.size, 4))
        if len(pixels) < 2:
            return self.prompt.new_zeros(0, self.config.latent_dim)
        return self.between(pixels[:-1], pixels[1:])


class LamPretraining(Section):
    model: LamConfig
    kl_weight: float
    train: TrainConfig
