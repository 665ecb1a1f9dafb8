"""The latent action model: z ~ q(z | o, o') from two adjacent frames, and o' from o and z.

It is pretrained as DreamDojo's is, on MSE(ô, o') + β KL(q ‖ N(0, I)). Stage 1's loss is in loss.py.
"""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from worldloom.cdlam.config import LamConfig, LamPretraining
from worldloom.cdlam.decoder import Decoder
from worldloom.data.sources.timelines import rates_differ
from worldloom.data.sources.video import resized
from worldloom.data.store.checkpoints import SavedModel
from worldloom.training.arguments import checked, rgb
from worldloom.training.layers import Transformer
from worldloom.training.pixels import to_pixels
from worldloom.training.whole_batch import normal

PAIRS_AT_ONCE = 64
KL_WEIGHT = 1e-6  # DreamDojo's β


def sample(mean: Tensor, log_variance: Tensor) -> Tensor:
    return mean + (log_variance / 2).exp() * normal(mean.shape, mean.device)


def kl_by_dimension(mean: Tensor, log_variance: Tensor) -> Tensor:
    """(Z,): the batch's mean KL from N(0, 1), in nats, for Gaussians (B, Z)."""
    return ((mean.square() + log_variance.exp() - 1 - log_variance) / 2).mean(0)


def pretraining_loss(
    predicted: Tensor, second: Tensor, mean: Tensor, log_variance: Tensor, kl_weight: float
) -> tuple[Tensor, dict[str, Tensor]]:
    """MSE(ô, o') + β KL, and its terms."""
    error = (predicted - second).square().mean()
    kl = kl_by_dimension(mean, log_variance).sum()
    return error + kl_weight * kl, {"reconstruction": error, "kl": kl}


def model_pixels(frames: np.ndarray, size: tuple[int, int]) -> Tensor:
    """Frames (..., h, w, 3) uint8 as pixels (..., 3, H, W), resized as the training frames were."""
    found = np.array(frames)
    if found.shape[-3:-1] != size:
        flat = [resized(frame, size) for frame in found.reshape(-1, *found.shape[-3:])]
        found = np.array(flat, np.uint8).reshape(*found.shape[:-3], *size, 3)
    return to_pixels(torch.from_numpy(found))


class SavedLamConfig(LamConfig):
    size: tuple[PositiveInt, PositiveInt]  # height, width
    fps: PositiveFloat | None = None  # of the videos that it was trained on, where that is known
    cameras: tuple[str, ...] = ()  # likewise


class Lam(SavedModel):
    """A transformer reads a prompt token and the pair's patches. The prompt's output gives z."""

    model_name = "lam"
    config_type: ClassVar[Any] = SavedLamConfig
    decoder: nn.Module

    def __init__(self, config: SavedLamConfig) -> None:
        super().__init__()
        self.config: SavedLamConfig = config
        width = config.encoder.width
        self._add_embedding()
        self.positions = nn.Parameter(
            0.1 * torch.randn(config.size[0] * config.size[1] // config.patch**2, width)
        )
        self.prompt = nn.Parameter(0.1 * torch.randn(width))
        self.encoder = Transformer(config.encoder)
        self.head = nn.Linear(width, 2 * config.learned_dim)
        with torch.no_grad():  # little noise at first, so that the decoder finds z worth reading
            self.head.bias[config.learned_dim :] = -5
        self._add_decoder()

    def _add_embedding(self) -> None:
        self.embed = nn.Conv2d(6, self.config.encoder.width, self.config.patch, self.config.patch)

    def _add_decoder(self) -> None:
        config = self.config
        self.decoder = Decoder(config.decoder, config.size, config.latent_dim, 1, noisy=False)

    def _embedded(self, first: Tensor, second: Tensor) -> Tensor:
        return self.embed(torch.cat([first - 0.5, 2 * (second - first)], 1))

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """Pixels (B, 3, H, W) in 0..1 to the mean and log variance of z, each (B, Z)."""
        patches = self._embedded(first, second).flatten(2).mT + self.positions
        tokens = torch.cat([self.prompt.expand(len(first), 1, -1), patches], 1)
        summary = self.encoder(tokens, outputs=slice(0, 1))[:, 0]
        mean, log_variance = self.head(summary).float().chunk(2, 1)
        return mean, log_variance.clamp(-10, 10)

    def decode(self, first: Tensor, latents: Tensor) -> tuple[Tensor, Tensor | float]:
        """The next pixels (B, 3, H, W) for latents (B, Z), and any penalty that the decoder adds
        to a loss. The paper's adds none."""
        return self.decoder(first, latents[:, None])[:, 0], 0

    def loss(
        self, frames: Tensor, kl_weight: float = KL_WEIGHT
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Pretraining's loss and its terms, for pairs of frames (B, 2, H, W, 3) uint8."""
        first, second = to_pixels(frames).unbind(1)
        mean, log_variance = self(first, second)
        predicted, penalty = self.decode(first, sample(mean, log_variance))
        loss, terms = pretraining_loss(predicted, second, mean, log_variance, kl_weight)
        return loss + penalty, terms

    def _mean(self, first: Tensor, second: Tensor) -> Tensor:
        return self(first, second)[0]

    def _in_blocks(self, pixels: Tensor) -> Iterator[Tensor]:
        return (block.to(self.prompt) for block in pixels.split(PAIRS_AT_ONCE))

    @torch.no_grad()
    def between(self, first: Tensor, second: Tensor) -> Tensor:
        """The mean latent (n, Z) for any number of pixel pairs, each (n, 3, H, W)."""
        return torch.cat(list(map(self._mean, self._in_blocks(first), self._in_blocks(second))))

    @checked(frames=rgb("T"))
    def encode(self, frames: np.ndarray, fps: float | None = None) -> Tensor:
        """The latent actions (T - 1, Z) between consecutive frames (T, H, W, 3) uint8 of any size.

        It warns if their rate, `fps` or an episode's own, is not the one it was trained at.
        """
        if rates_differ(rate := fps or getattr(frames, "fps", None), self.config.fps):
            warnings.warn(
                f"these frames are {rate:.3g} a second, and the model was trained at "
                f"{self.config.fps:.3g}: its latents will be of another scale. "
                "`worldloom ingest --fps` keeps fewer frames.",
                stacklevel=3,
            )
        pixels = model_pixels(frames, self.config.size)
        if len(pixels) < 2:
            return self.prompt.new_zeros(0, self.config.latent_dim)
        return self.between(pixels[:-1], pixels[1:])


class PretrainingObjective(nn.Module):
    """A new LAM, with the weights of its loss. `videos` has the rest of its saved config."""

    lam_type: ClassVar[type[Lam]] = Lam

    def __init__(self, config: LamPretraining, videos: Mapping[str, Any]) -> None:
        super().__init__()
        self.config = config
        self.lam = self.lam_type(self.lam_type.config_type(**config.model.model_dump(), **videos))

    def loss(self, frames: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return self.lam.loss(frames, self.config.kl_weight)

    def finish(self, frames: Iterable[Tensor]) -> None:
        """For a subclass, to fit in closed form to blocks of pixels (n, 3, H, W) once trained."""
