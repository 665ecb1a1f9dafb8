"""PRM's image encoder: a ResNet with squeeze-and-excitation. Each frame is normalised by itself."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.prm.config import EncoderConfig
from worldloom.training.layers import mlp

GROUPS = 4
KEYPOINT_GAIN = 4  # sharp and strong from the start, beside the last stage's many features


def group_norm(width: int) -> nn.GroupNorm:
    return nn.GroupNorm(math.gcd(GROUPS, width), width)


class Stage(nn.Module):
    """A residual block that halves the resolution."""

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


def expected_positions(heat: Tensor) -> Tensor:
    """The mean x and y (B, 2 C), in -1..1, under a softmax over each map of (B, C, H, W)."""
    axes = (torch.linspace(-1, 1, side, device=heat.device) for side in heat.shape[2:])
    return (heat.flatten(2).softmax(2) @ torch.cartesian_prod(*axes)).flatten(1)


class ImageEncoder(nn.Module):
    def __init__(
        self, config: EncoderConfig, size: tuple[int, int], latent_dim: int, keypoints: int = 0
    ) -> None:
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
        self.heat = nn.Conv2d(config.channels[1], keypoints, 1) if keypoints else None
        width = self.late(self.early(torch.zeros(1, 3, *size))).shape[1]
        self.project = nn.Linear(width + 2 * keypoints, latent_dim)

    def forward(self, frames: Tensor) -> Tensor:
        """Frames (..., H, W, 3) uint8 to latents (..., D) in -1..1."""
        early = self.early(frames.reshape(-1, *frames.shape[-3:]).permute(0, 3, 1, 2) / 127.5 - 0.5)
        late = self.late(early)
        # In 16 bits, rounding would hide the small changes of a nearly collapsed latent.
        with torch.autocast(frames.device.type, enabled=False):
            points = (
                [KEYPOINT_GAIN * expected_positions(KEYPOINT_GAIN * self.heat(early.float()))]
                if self.heat
                else []
            )
            return (
                self.project(torch.cat([late.float(), *points], 1))
                .tanh()
                .view(*frames.shape[:-3], -1)
            )
