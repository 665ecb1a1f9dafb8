"""From one frame and latent actions to the frames that follow."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cdlam.config import DecoderConfig, VideoTransformerConfig
from worldloom.extensions.layered.decoder import Holds, MotionLayers, Warp
from worldloom.training.layers import Transformer, mlp


class VideoTransformer(nn.Module):
    def __init__(
        self,
        config: VideoTransformerConfig,
        size: tuple[int, int],
        latent_dim: int,
        frames: int,
        noisy: bool,
    ) -> None:
        super().__init__()
        width, self.patch = config.transformer.width, config.patch
        self.embed = nn.Conv2d(6 if noisy else 3, width, config.patch, config.patch)
        self.positions = nn.Parameter(
            0.1 * torch.randn(size[0] * size[1] // config.patch**2, width)
        )
        self.times = nn.Parameter(0.1 * torch.randn(frames, width))
        self.condition = mlp(2 * latent_dim + noisy, width, width)
        self.transformer = Transformer(config.transformer)
        self.head = nn.Linear(width, 3 * config.patch**2)
        for weight in self.head.parameters():
            nn.init.zeros_(weight)

    def forward(
        self,
        warped: Tensor,
        latents: Tensor,
        noisy: Tensor | None = None,
        level: Tensor | None = None,
    ) -> Tensor:
        """Unbounded pixels, shaped like the `warped` frames (B, T, 3, H, W), for latents (B, T, Z).

        For rectified flow it also sees the `noisy` video, and its noise `level` (B,).
        """
        batch, frames = latents.shape[:2]
        seen = 2 * warped - 1
        conditions = [latents, latents.cumsum(1)]
        if noisy is not None and level is not None:
            seen = torch.cat([seen, noisy], 2)
            conditions.append(level[:, None, None].expand(-1, frames, 1))
        cells = self.embed(seen.flatten(0, 1))
        steps = self.condition(torch.cat(conditions, 2)) + self.times[:frames]
        tokens = (
            cells.flatten(2).mT.unflatten(0, (batch, frames)) + self.positions + steps[:, :, None]
        )
        output = self.head(self.transformer(tokens.flatten(1, 2))).float()
        patches = output.view(batch * frames, *cells.shape[2:], -1).movedim(-1, 1)
        return F.pixel_shuffle(patches, self.patch).unflatten(0, (batch, frames))


class Decoder(nn.Module):
    def __init__(
        self,
        config: DecoderConfig,
        size: tuple[int, int],
        latent_dim: int,
        frames: int,
        noisy: bool,
        carried: int = 0,
    ) -> None:
        super().__init__()
        self.layers = (
            MotionLayers(config.layers, size, latent_dim, carried) if config.layers else None
        )
        self.video_transformer = (
            VideoTransformer(config.painter, size, latent_dim, frames, noisy)
            if config.painter
            else None
        )

    def warp(
        self,
        frame: Tensor,
        latents: Tensor,
        sampled: Tensor | None = None,
        holds: Holds | None = None,
    ) -> Warp:
        """A frame (B, 3, H, W) and latents (B, T, Z) to frames (B, T, 3, H, W), all in 0..1."""
        if self.layers:
            return self.layers(frame, latents, sampled, holds)
        return Warp(frame[:, None].expand(-1, latents.shape[1], -1, -1, -1), frame.new_zeros(()))

    def finish(self, warped: Tensor, latents: Tensor, *noise: Tensor) -> Tensor:
        if not self.video_transformer:
            return warped
        output = self.video_transformer(warped, latents, *noise)
        return warped + output if self.layers else output.sigmoid()
