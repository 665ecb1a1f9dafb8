"""The `layered` ACWM: our decoder, which can carry things, trained by regression or by flow."""

from functools import partial
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.cdlam.acwm import Acwm, SavedAcwmConfig
from worldloom.cdlam.config import BaseAcwmConfig
from worldloom.cdlam.lam import BaseLam, Frames, SavedBaseLamConfig
from worldloom.extensions.layered.config import (
    LayeredAcwmConfig,
    LayeredAcwmPretraining,
    LayeredLamConfig,
    LayersConfig,
)
from worldloom.extensions.layered.decoder import LayeredDecoder, Warp
from worldloom.extensions.layered.holding import Holding
from worldloom.extensions.layered.lam import LayeredLam
from worldloom.training.pixels import robust_error, to_pixels
from worldloom.training.whole_batch import uniform


def pixel_error(predicted: Tensor, true: Tensor, robust_scale: float | None) -> Tensor:
    """MSE of pixels (B, T, 3, H, W), or with a scale s the mean `robust_error`.

    That is linear for a large error, so a doubt does not become a ghost.
    """
    if not robust_scale:
        return F.mse_loss(predicted, true)
    return robust_error(predicted - true, robust_scale).mean()


class SavedLayeredAcwmConfig(LayeredAcwmConfig, SavedAcwmConfig):
    holding: LayersConfig | None = None  # the LAM's layers, if z ends in grasps and releases


class LayeredAcwm(Acwm):
    model_name = "layered_acwm"
    config_type = SavedLayeredAcwmConfig
    config: SavedLayeredAcwmConfig
    decoder: LayeredDecoder

    def __init__(self, config: SavedLayeredAcwmConfig) -> None:
        super().__init__(config)
        reader = config.holding if config.carried else None
        self.holding = Holding(reader, config.size) if reader else None

    @classmethod
    def for_lam(cls, config: BaseAcwmConfig, lam: SavedBaseLamConfig) -> Self:
        shape = lam.model_dump(include={"latent_dim", *Frames.model_fields})
        holding = lam.decoder.layers if isinstance(lam, LayeredLamConfig) and lam.holding else None
        return cls(SavedLayeredAcwmConfig(**config.model_dump(), **shape, holding=holding))

    def _add_decoder(self) -> None:
        config = self.config
        self.flows = config.objective == "rectified_flow"
        self.moving_dim = config.latent_dim - bool(config.holding)
        self.decoder = LayeredDecoder(
            config.decoder, config.size, self.moving_dim, config.frames, self.flows, config.carried
        )

    def _warp(self, frame: Tensor, latents: Tensor, sampled: Tensor | None = None) -> Warp:
        holds = self.holding(frame, latents[..., -1]) if self.holding else None
        return self.decoder.warp(frame, latents[..., : self.moving_dim], sampled, holds)

    def _finish(self, warped: Tensor, latents: Tensor, *noise: Tensor) -> Tensor:
        return self.decoder.finish(warped, latents[..., : self.moving_dim], *noise)

    def _error(self, first: Tensor, future: Tensor, latents: Tensor) -> Tensor:
        """The pixels' error or the paper's loss, plus sparsity · the moving layers' area."""
        config = self.config
        sampled = None
        if config.drawn_frames and not config.decoder.video_transformer:
            sampled = uniform(future.shape[:2], future.device).argsort(1)[:, : config.drawn_frames]
            future = future[torch.arange(len(future), device=future.device)[:, None], sampled]
        warped, penalty, _ = self._warp(first, latents, sampled)
        finish = partial(self._finish, warped, latents)
        if self.flows:
            return self._flow_loss(finish, to_pixels(future)) + penalty
        return pixel_error(finish(), to_pixels(future), config.robust_scale) + penalty

    def forward(
        self, frame: Tensor, latents: Tensor, generator: torch.Generator | None = None
    ) -> Tensor:
        warped = self._warp(frame, latents).frames
        finish = partial(self._finish, warped, latents)
        return self._integrated(finish, warped.shape, warped, generator) if self.flows else finish()


def new_acwm(config: LayeredAcwmPretraining, lam: BaseLam) -> LayeredAcwm:
    """From a `layered` LAM it takes the reading of grasps, and perhaps the layers' weights."""
    acwm = LayeredAcwm.for_lam(config.model, lam.config)
    if isinstance(lam, LayeredLam):
        if config.takes_layers and acwm.decoder.layers and lam.decoder.layers:
            acwm.decoder.layers.start_from(lam.decoder.layers)
        if acwm.holding and lam.holding:
            acwm.holding.load_state_dict(lam.holding.state_dict())
    return acwm
