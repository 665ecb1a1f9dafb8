"""From one frame and latent actions to the frames that follow, for the LAM and the ACWM."""

from torch import Tensor, nn

from worldloom.cdlam.config import DecoderConfig
from worldloom.cdlam.motion_layers import Holds, MotionLayers, Warp
from worldloom.cdlam.video_transformer import VideoTransformer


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
