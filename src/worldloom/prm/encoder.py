"""PRM's image encoder: a ResNet with squeeze-and-excitation. Each frame is normalised by itself."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.prm.config import EncoderConfig
from worldloom.training.layers import mlp

GROUPS = 4


def group_norm(width: int) -> nn.GroupNorm:
    return nn.GroupNorm(math.gcd(GROUPS, width), width)


def centred_pixels(frames: Tensor) -> Tensor:
    """Frames (..., H, W, 3) uint8 as one batch (B, 3, H, W)."""
    return frames.reshape(-1, *frames.shape[-3:]).permute(0, 3, 1, 2) / 127.5 - 0.5


class Stage(nn.Module):
    """A residual block that halves the resolution, with squeeze-and-excitation."""

    is_block = True  # for activation checkpointing

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, 2, 1, bias=False), group_norm(outputs),
            nn.ReLU(inplace=True),
            nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), group_norm(outputs),
        )  # fmt: skip
        self.excite = mlp(outputs, max(4, outputs // 4), outputs)
        self.shortcut = nn.Conv2d(inputs, outputs, 3, 2, 1)

    def forward(self, features: Tensor) -> Tensor:
        if min(features.shape[2:]) == 1:
            # oneDNN's bf16 gradient is garbage for a side of 1. More zeros change no output.
            features = F.pad(features, (0, features.shape[3] == 1, 0, features.shape[2] == 1))
        body = self.body(features)
        return F.relu(
            self.shortcut(features)
            + body * self.excite(body.mean((2, 3))).sigmoid()[..., None, None]
        )


class ResNet(nn.Module):
    """A stem and four stages. A frame of this `size` comes out as `width` features."""

    def __init__(self, config: EncoderConfig, size: tuple[int, int]) -> None:
        super().__init__()
        stride = config.stem_stride
        self.early = nn.Sequential(
            nn.Conv2d(3, config.channels[0], max(3, stride), stride, int(stride < 3)),
            nn.ReLU(inplace=True),
            Stage(*config.channels[:2]),
        )
        self.late = nn.Sequential(
            *(Stage(*pair) for pair in pairwise(config.channels[1:])), nn.Flatten()
        )
        self.width: int = self.late(self.early(torch.zeros(1, 3, *size))).shape[1]

    def features(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """The first stage's (B, C, h, w) and the last's (B, width), of frames (..., H, W, 3)."""
        early = self.early(centred_pixels(frames))
        return early, self.late(early)


class ImageEncoder(ResNet):
    """The ResNet, a projection and tanh."""

    def __init__(self, config: EncoderConfig, size: tuple[int, int], latent_dim: int) -> None:
        super().__init__(config, size)
        self.project = nn.Linear(self.width, latent_dim)

    def forward(self, frames: Tensor) -> Tensor:
        """Frames (..., H, W, 3) uint8 to latents (..., D) in -1..1."""
        _, features = self.features(frames)
        # In 16 bits, rounding would hide the small changes of a nearly collapsed latent.
        with torch.autocast(frames.device.type, enabled=False):
            return self.project(features.float()).tanh().view(*frames.shape[:-3], -1)
