"""The action-conditioned world model: video from one frame and latent actions."""

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from worldloom.cdlam.config import AcwmConfig, LayersConfig
from worldloom.cdlam.decoder import Decoder
from worldloom.cdlam.lam import model_pixels
from worldloom.data.store.checkpoints import SavedModel
from worldloom.extensions.layered.decoder import Warp
from worldloom.extensions.layered.holding import Holding
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.pixels import to_frames, to_pixels
from worldloom.training.whole_batch import normal, uniform

# The velocity is found by dividing by the noise level, so training stays above this one.
MIN_LEVEL = 0.05


class SavedAcwmConfig(AcwmConfig):
    size: tuple[PositiveInt, PositiveInt]
    latent_dim: PositiveInt
    fps: PositiveFloat | None = None  # older checkpoints do not say
    holding: LayersConfig | None = None  # the LAM's layers, if z ends in grasps and releases


def pixel_error(predicted: Tensor, true: Tensor, robust_scale: float | None) -> Tensor:
    """MSE of pixels (B, T, 3, H, W), or with a scale s the mean of 2 s (√(e² + s²) - s).

    That is e² for a small error, and linear for a large one, so a doubt does not become a ghost.
    """
    if not robust_scale:
        return F.mse_loss(predicted, true)
    squares = (predicted - true).square().mean(2)
    return 2 * robust_scale * ((squares + robust_scale**2).sqrt().mean() - robust_scale)


def velocity_error(predicted: Tensor, velocity: Tensor, motion_weight: float) -> Tensor:
    """MSE, plus the weighted MSE of the differences between frames. Both are (B, T, ...)."""
    error = predicted - velocity
    motion = error.diff(dim=1).square().mean() if error.shape[1] > 1 else 0
    return error.square().mean() + motion_weight * motion


class Acwm(SavedModel):
    model_name = "acwm"
    config_type = SavedAcwmConfig

    def __init__(self, config: SavedAcwmConfig) -> None:
        super().__init__()
        self.config: SavedAcwmConfig = config
        self.flows = config.objective == "rectified_flow"
        self.moving_dim = config.latent_dim - bool(config.holding)
        self.decoder = Decoder(
            config.decoder, config.size, self.moving_dim, config.frames, self.flows, config.carried
        )
        reader = config.holding if config.carried else None
        self.holding = Holding(reader, config.size) if reader else None

    def _warp(self, frame: Tensor, latents: Tensor, sampled: Tensor | None = None) -> Warp:
        holds = self.holding(frame, latents[..., -1]) if self.holding else None
        return self.decoder.warp(frame, latents[..., : self.moving_dim], sampled, holds)

    def _finish(self, warped: Tensor, latents: Tensor, *noise: Tensor) -> Tensor:
        return self.decoder.finish(warped, latents[..., : self.moving_dim], *noise)

    def _shifted(self, level: Tensor) -> Tensor:
        return self.config.noise_shift * level / (1 + (self.config.noise_shift - 1) * level)

    def _velocity(self, warped: Tensor, latents: Tensor, noisy: Tensor, level: Tensor) -> Tensor:
        """Clean video minus noise. The network gives the clean video, which needs less width."""
        clean = 2 * self._finish(warped, latents, noisy, level) - 1
        return (clean - noisy) / level.view(-1, 1, 1, 1, 1)

    def loss(self, frames: Tensor, latents: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """For windows (B, T + 1, H, W, 3) uint8, and the latents (B, T + 1, Z) that leave each."""
        config = self.config
        latents = latents[:, :-1]
        device = frames.device
        if self.training and config.latent_dropout:
            latents = latents * (uniform((len(latents), 1, 1), device) >= config.latent_dropout)
        first = to_pixels(frames[:, 0])
        future = frames[:, 1:]
        if config.drawn_frames and not config.decoder.painter:
            sampled = uniform(future.shape[:2], device).argsort(1)[:, : config.drawn_frames]
            future = future[torch.arange(len(future), device=device)[:, None], sampled]
            warped, penalty, _ = self._warp(first, latents, sampled)
            return pixel_error(warped, to_pixels(future), config.robust_scale) + penalty, {}
        future = to_pixels(future)
        warped, penalty, _ = self._warp(first, latents)
        if not self.flows:
            predicted = self._finish(warped, latents)
            return pixel_error(predicted, future, config.robust_scale) + penalty, {}
        level = self._shifted(normal(frames.shape[:1], device).sigmoid()).clamp(min=MIN_LEVEL)
        clean = 2 * future - 1
        noise = normal(future.shape, device)
        noisy = clean.lerp(noise, level.view(-1, 1, 1, 1, 1))
        predicted = self._velocity(warped, latents, noisy, level)
        return velocity_error(predicted, clean - noise, config.motion_weight) + penalty, {}

    def forward(
        self, frame: Tensor, latents: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        """Pixels (B, 3, H, W) and up to `frames` latents (B, T, Z) to pixels (B, T, 3, H, W)."""
        warped = self._warp(frame, latents).frames
        if not self.flows:
            return self._finish(warped, latents)
        video = torch.randn(warped.shape, generator=generator).to(warped)
        levels = self._shifted(torch.linspace(1, 0, self.config.sampling_steps + 1)).to(warped)
        for level, change in zip(levels[:-1], levels.diff(), strict=True):
            video = video - change * self._velocity(
                warped, latents, video, level.expand(len(video))
            )
        return (video + 1) / 2

    @torch.no_grad()
    def rollout(
        self, frame: np.ndarray | Tensor, latents: np.ndarray | Tensor, seed: int = 0
    ) -> np.ndarray:
        """The frames (..., T, H, W, 3) uint8 that follow a frame of any size under latents
        (..., T, Z). `seed` fixes the noise of rectified flow."""
        weight = next(self.parameters())
        start = model_pixels(frame, self.config.size, 3)
        latents = torch.as_tensor(latents).to(weight)
        if (
            latents.ndim < 2
            or not latents.numel()
            or (*latents.shape[:-2], latents.shape[-1])
            != (*start.shape[:-3], self.config.latent_dim)
        ):
            raise WorldloomError(
                f"rollout needs latents (..., T, {self.config.latent_dim}) for a frame "
                f"(..., H, W, 3), not {tuple(latents.shape)} for {np.shape(frame)}"
            )
        pixels = start.reshape(-1, *start.shape[-3:]).to(weight)
        generator = torch.Generator().manual_seed(seed)
        windows = []
        for window in latents.reshape(-1, *latents.shape[-2:]).split(self.config.frames, 1):
            video = self(pixels, window, generator).clamp(0, 1)
            windows.append(to_frames(video))
            pixels = video[:, -1]
        return np.concatenate(windows, 1).reshape(*latents.shape[:-1], *self.config.size, 3)
