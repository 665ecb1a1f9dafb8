"""The action-conditioned world model: video from one frame and latent actions, by rectified flow.

For a video x in -1..1, noise n and a level t, it sees (1 - t) x + t n, and is trained on

    L = MSE(v, x - n) + motion_weight · MSE(Δv, Δ(x - n))

where v is its velocity, and Δ is the difference from one frame to the next.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from worldloom.cdlam.config import AcwmConfig, AcwmPretraining, BaseAcwmConfig
from worldloom.cdlam.decoder import Decoder
from worldloom.cdlam.lam import BaseLam, Frames, SavedBaseLamConfig
from worldloom.data.store.checkpoints import SavedModel
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.arguments import checked, floats, rgb
from worldloom.training.pixels import to_frames, to_pixels
from worldloom.training.whole_batch import normal, uniform

# The velocity is found by dividing by the noise level, so training stays above this one.
MIN_LEVEL = 0.05

Denoiser = Callable[[Tensor, Tensor], Tensor]  # a noisy video and its level (B,) to pixels in 0..1


def velocity_error(predicted: Tensor, velocity: Tensor, motion_weight: float) -> Tensor:
    """MSE, plus the weighted MSE of the differences between frames. Both are (B, T, ...)."""
    error = predicted - velocity
    motion = error.diff(dim=1).square().mean() if error.shape[1] > 1 else 0
    return error.square().mean() + motion_weight * motion


def _velocity(denoise: Denoiser, noisy: Tensor, level: Tensor) -> Tensor:
    """Clean video minus noise. The network gives the clean video, which needs less width."""
    return (2 * denoise(noisy, level) - 1 - noisy) / level.view(-1, 1, 1, 1, 1)


class SavedBaseAcwmConfig(BaseAcwmConfig, Frames):
    latent_dim: PositiveInt


class BaseAcwm(SavedModel):
    """What every ACWM shares. A subclass has `forward` and `_error`."""

    config_type: ClassVar[Any]
    config: SavedBaseAcwmConfig
    also_reads: ClassVar[tuple[str, ...]] = ()  # stored sequences that `loss` takes after latents

    @classmethod
    def for_lam(cls, config: BaseAcwmConfig, lam: SavedBaseLamConfig) -> Self:
        """A new one, for that LAM's frames and latents."""
        shape = lam.model_dump(include={"latent_dim", *Frames.model_fields})
        return cls(cls.config_type(**config.model_dump(), **shape))

    def reading(self, latents: np.ndarray, before: np.ndarray | None = None) -> Self:
        """This model, ready to be trained on latents like these (n, Z). If it has learned from
        others, `before` has those of the same steps. Weights for a new width start at zero."""
        if latents.shape[1] == self.config.latent_dim:
            return self
        copy = type(self)(self.config.model_copy(update={"latent_dim": latents.shape[1]}))
        weights = self.state_dict()
        copy.load_state_dict({
            name: weights[name] if weights[name].shape == own.shape else torch.zeros_like(own)
            for name, own in copy.state_dict().items()
        })  # fmt: skip
        return copy

    def _error(self, first: Tensor, future: Tensor, latents: Tensor, /) -> Tensor:
        raise NotImplementedError

    def loss(
        self, frames: Tensor, latents: Tensor, *more: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """For windows (B, T + 1, H, W, 3) uint8, and the latents (B, T, Z) between their frames.

        A further latent, which leaves the last frame, is ignored.
        """
        latents = latents[:, : frames.shape[1] - 1]
        if self.training and (dropout := self.config.latent_dropout):
            latents = latents * (uniform((len(latents), 1, 1), frames.device) >= dropout)
        return self._error(to_pixels(frames[:, 0]), frames[:, 1:], latents, *more), {}

    @torch.no_grad()
    @checked(frame=rgb("..."), latents=floats("...", "T", "config.latent_dim"))
    def rollout(self, frame: np.ndarray, latents: Tensor, seed: int = 0) -> np.ndarray:
        """The frames (..., T, H, W, 3) uint8 that follow a frame of any size under latents
        (..., T, Z). `seed` fixes the noise of rectified flow."""
        start = self.config.pixels(frame)
        if not latents.numel() or latents.shape[:-2] != start.shape[:-3]:
            raise WorldloomError(
                f"rollout needs latents (..., T, {self.config.latent_dim}) for a frame "
                f"(..., H, W, 3), not {tuple(latents.shape)} for {frame.shape}"
            )
        pixels = start.reshape(-1, *start.shape[-3:]).to(latents)
        generator = torch.Generator().manual_seed(seed)
        windows = []
        for window in latents.reshape(-1, *latents.shape[-2:]).split(self.config.frames, 1):
            video = self(pixels, window, generator).clamp(0, 1)
            windows.append(to_frames(video))
            pixels = video[:, -1]
        return np.concatenate(windows, 1).reshape(*latents.shape[:-1], *self.config.size, 3)


class SavedAcwmConfig(AcwmConfig, SavedBaseAcwmConfig):
    pass


class Acwm(BaseAcwm):
    model_name = "acwm"
    config_type: ClassVar[Any] = SavedAcwmConfig
    decoder: nn.Module

    def __init__(self, config: SavedAcwmConfig) -> None:
        super().__init__()
        self.config: SavedAcwmConfig = config
        self._add_decoder()

    def _add_decoder(self) -> None:
        config = self.config
        self.decoder = Decoder(config.decoder, config.size, config.latent_dim, config.frames)

    def _shifted(self, level: Tensor) -> Tensor:
        return self.config.noise_shift * level / (1 + (self.config.noise_shift - 1) * level)

    def _flow_loss(self, denoise: Denoiser, future: Tensor) -> Tensor:
        level = normal(future.shape[:1], future.device).sigmoid()
        level = self._shifted(level).clamp(min=MIN_LEVEL)
        clean = 2 * future - 1
        noise = normal(future.shape, future.device)
        noisy = clean.lerp(noise, level.view(-1, 1, 1, 1, 1))
        predicted = _velocity(denoise, noisy, level)
        return velocity_error(predicted, clean - noise, self.config.motion_weight)

    def _integrated(
        self,
        denoise: Denoiser,
        shape: Sequence[int],
        like: Tensor,
        generator: torch.Generator | None,
    ) -> Tensor:
        """Pixels of this shape, by Euler steps from pure noise."""
        video = torch.randn(shape, generator=generator).to(like)
        levels = self._shifted(torch.linspace(1, 0, self.config.sampling_steps + 1)).to(like)
        for level, change in zip(levels[:-1], levels.diff(), strict=True):
            video = video - change * _velocity(denoise, video, level.expand(len(video)))
        return (video + 1) / 2

    def _error(self, first: Tensor, future: Tensor, latents: Tensor) -> Tensor:
        return self._flow_loss(partial(self.decoder, first, latents), to_pixels(future))

    def forward(
        self, frame: Tensor, latents: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        """Pixels (B, 3, H, W) and up to `frames` latents (B, T, Z) to pixels (B, T, 3, H, W)."""
        shape = (*latents.shape[:2], *frame.shape[1:])
        return self._integrated(partial(self.decoder, frame, latents), shape, frame, generator)


def new_acwm(config: AcwmPretraining, lam: BaseLam) -> Acwm:
    return Acwm.for_lam(config.model, lam.config)
