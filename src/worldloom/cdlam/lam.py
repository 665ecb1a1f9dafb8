"""The latent action model: z ~ q(z | o, o') from two adjacent frames, and o' from o and z.

It is pretrained as DreamDojo's is, on MSE(ô, o') + β KL(q ‖ N(0, I)). Stage 1's loss is in loss.py.
"""

import math
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor, nn

from worldloom.cdlam.config import KL_WEIGHT, BaseLamConfig, LamConfig, LamPretraining
from worldloom.cdlam.transformer import SpatialBlock, SpatioTemporalBlock, Stack
from worldloom.data.sources.timelines import rates_differ
from worldloom.data.sources.video import Fit, resized
from worldloom.data.store.checkpoints import SavedModel
from worldloom.pipeline.params import Section
from worldloom.pipeline.progress import progress
from worldloom.training.arguments import checked, rgb
from worldloom.training.batching import at_once
from worldloom.training.pixels import to_pixels
from worldloom.training.whole_batch import normal, uniform

PAIRS_AT_ONCE = 64  # at most
TOKEN_VALUES_AT_ONCE = 1 << 21  # on a CPU: three pairs at DreamDojo's size
QUIET_SECONDS = 5  # a video that takes longer gets a progress bar
FIRST_LOG_VARIANCE = -5  # little noise at first, so that the decoder finds z worth reading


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


def in_runs(pairs: int, length: int) -> Iterator[range]:
    """The numbers of a video's pairs, so many at a time."""
    with progress((), "encoding", "pair", pairs, QUIET_SECONDS) as bar:
        bar.leave = False
        for start in range(0, pairs, length):
            yield (run := range(start, min(start + length, pairs)))
            bar.update(len(run))


class Frames(Section):
    """What a checkpoint keeps of the videos that it was trained on."""

    size: tuple[PositiveInt, PositiveInt]  # height, width
    fit: Fit = "squeeze"  # how frames of another shape were brought to that
    fps: PositiveFloat | None = None  # where that is known

    may_differ: ClassVar[tuple[str, ...]] = ("fps",)

    def fitted(self, frame: np.ndarray) -> np.ndarray:
        """A frame (h, w, 3) uint8 at `size`. DreamDojo takes a crop to twice that first."""
        if self.fit == "crop" and frame.shape[:2] != self.size:
            frame = resized(frame, (2 * self.size[0], 2 * self.size[1]), self.fit)
        return resized(frame, self.size, self.fit)

    def pixels(self, frames: np.ndarray) -> Tensor:
        """Frames (..., h, w, 3) uint8 as the model's pixels (..., 3, H, W)."""
        frames = np.asarray(frames)
        flat = [self.fitted(frame) for frame in frames.reshape(-1, *frames.shape[-3:])]
        found = np.array(flat, np.uint8).reshape(*frames.shape[:-3], *self.size, 3)
        return to_pixels(torch.from_numpy(found))


class SavedBaseLamConfig(BaseLamConfig, Frames):
    cameras: tuple[str, ...] = ()  # that it was trained on, where they are known

    may_differ: ClassVar[tuple[str, ...]] = ("cameras",)


class BaseLam(SavedModel):
    """What every LAM shares. A subclass has `forward` and `decode`."""

    config_type: ClassVar[Any]
    config: SavedBaseLamConfig

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        """Pixels (B, 3, H, W) in 0..1 to the mean and log variance of z, each (B, Z)."""
        raise NotImplementedError

    def decode(self, first: Tensor, latents: Tensor) -> tuple[Tensor, Tensor | float]:
        """The next pixels (B, 3, H, W) for latents (B, Z), and any penalty that the decoder adds
        to a loss."""
        raise NotImplementedError

    def pairs_at_once(self) -> int:
        return PAIRS_AT_ONCE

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
        weight = next(self.parameters())
        return (block.to(weight) for block in pixels.split(self.pairs_at_once()))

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
        latents = [next(self.parameters()).new_zeros(0, self.config.latent_dim)]
        for run in in_runs(len(frames) - 1, self.pairs_at_once()):
            pixels = self.config.pixels(frames[run.start : run.stop + 1])
            latents.append(self.between(pixels[:-1], pixels[1:]))
        return torch.cat(latents)


class SavedLamConfig(LamConfig, SavedBaseLamConfig):
    pass


class Lam(BaseLam):
    """DreamDojo's LAM. A prompt token leads each frame's patches, and the second frame's gives z.
    The decoder reads the first frame's patches, with z added to each."""

    model_name = "lam"
    config_type = SavedLamConfig
    config: SavedLamConfig

    def __init__(self, config: SavedLamConfig) -> None:
        super().__init__()
        self.config = config
        width, values, depth = config.width, 3 * config.patch**2, config.encoder_layers
        self.prompt = nn.Parameter(2 * torch.rand(values) - 1)
        encoding = [SpatioTemporalBlock(config, n == depth - 1) for n in range(depth)]
        self.encoder = Stack(values, width, encoding, width)
        self.head = nn.Linear(width, 2 * config.latent_dim)
        nn.init.constant_(self.head.bias[config.latent_dim :], FIRST_LOG_VARIANCE)
        self.embed_patch = nn.Linear(values, width)
        self.embed_latent = nn.Linear(config.latent_dim, width)
        decoding = [SpatialBlock(config) for _ in range(config.decoder_layers)]
        self.decoder = Stack(width, width, decoding, values)

    def _patches(self, pixels: Tensor) -> Tensor:
        """(B, 3, H, W) to (B, H / patch, W / patch, patch, patch, 3)."""
        side = self.config.patch
        return pixels.unflatten(3, (-1, side)).unflatten(2, (-1, side)).permute(0, 2, 4, 3, 5, 1)

    def forward(self, first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
        patches = (
            torch.stack([self._patches(first), self._patches(second)]).flatten(4).flatten(2, 3)
        )
        tokens = torch.cat([self.prompt.expand(2, len(first), 1, -1), patches], 2)
        mean, log_variance = self.head(self.encoder(tokens)[0, :, 0]).float().chunk(2, 1)
        return mean, log_variance

    def decode(self, first: Tensor, latents: Tensor) -> tuple[Tensor, float]:
        patches = self._patches(first)
        tokens = self.embed_patch(patches.flatten(3).flatten(1, 2))
        drawn = self.decoder(tokens + self.embed_latent(latents)[:, None]).float().sigmoid()
        return drawn.view(patches.shape).permute(0, 5, 1, 3, 2, 4).reshape(first.shape), 0

    def pairs_at_once(self) -> int:
        config = self.config
        values = 2 * math.prod(config.size) // config.patch**2 * config.width
        fitting = at_once(TOKEN_VALUES_AT_ONCE, self.prompt.device) // values
        return max(1, min(PAIRS_AT_ONCE, fitting))


class PretrainingObjective(nn.Module):
    """A new LAM, with the weights of its loss. `videos` has the rest of its saved config."""

    lam_type: ClassVar[type[BaseLam]] = Lam

    def __init__(self, config: LamPretraining, videos: Mapping[str, Any]) -> None:
        super().__init__()
        self.config = config
        self.lam = self.lam_type(self.lam_type.config_type(**config.model.model_dump(), **videos))

    def loss(self, frames: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return self.lam.loss(self._transposed(frames), self.config.kl_weight)

    def _transposed(self, frames: Tensor) -> Tensor:
        """In training, with x and y swapped in some pairs.

        An arm that moves along itself changes few pixels. A small LAM learns that direction from
        transposed pairs.
        """
        if not (self.training and self.config.transposed):
            return frames
        chosen = uniform((len(frames), 1, 1, 1, 1), frames.device) < self.config.transposed
        return torch.where(chosen, frames.transpose(2, 3), frames)

    def finish(self, frames: Iterable[Tensor]) -> None:
        """For a subclass, to fit in closed form to blocks of pixels (n, 3, H, W) once trained."""
