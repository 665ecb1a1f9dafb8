"""From one frame and latent actions to the frames that follow, for the LAM and the ACWM."""

from torch import Tensor, nn

from worldloom.cdlam.config import DecoderConfig
from worldloom.cdlam.motion_layers import MotionLayers
from worldloom.cdlam.painter import Painter


class Decoder(nn.Module):
    def __init__(
        self,
        config: DecoderConfig,
        size: tuple[int, int],
        latent_dim: int,
        frames: int,
        noisy: bool,
    ) -> None:
        super().__init__()
        self.layers = MotionLayers(config.layers, size, latent_dim) if config.layers else None
        self.painter = (
            Painter(config.painter, size, latent_dim, frames, noisy) if config.painter else None
        )

    def draft(self, frame: Tensor, latents: Tensor, drawn: Tensor | None = None) -> Tensor:
        if self.layers:
            return self.layers(frame, latents, drawn)
        return frame[:, None].expand(-1, latents.shape[1], -1, -1, -1)

    def finish(self, draft: Tensor, latents: Tensor, *noise: Tensor) -> Tensor:
        if not self.painter:
            return draft
        painted = self.painter(draft, latents, *noise)
        return draft + painted if self.layers else painted.sigmoid()

    def forward(self, frame: Tensor, latents: Tensor) -> Tensor:
        """A frame (B, 3, H, W) and latents (B, T, Z) to frames (B, T, 3, H, W), all in 0..1."""
        return self.finish(self.draft(frame, latents), latents)
