"""What a LAM is trained on: reconstruction alone, or CD-LAM's three objectives."""

import math

import torch
from torch import Tensor, nn

from worldloom.cdlam import losses
from worldloom.cdlam.config import ObjectiveConfig
from worldloom.cdlam.lam import Lam
from worldloom.nn.distributed import data_parallel
from worldloom.nn.pixels import to_pixels


class LamObjective(nn.Module):
    """A LAM, with the parts that only its training needs."""

    mean_square: Tensor
    step: Tensor

    def __init__(self, lam: Lam, config: ObjectiveConfig, steps: int) -> None:
        super().__init__()
        self.lam = lam
        self.config = config
        self.steps = steps
        width = lam.config.latent_dim
        self.project = nn.Sequential(
            nn.Linear(width, config.projection_width),
            nn.GELU(),
            nn.Linear(config.projection_width, width),
        )
        self.log_scale = nn.Parameter(torch.tensor(math.log(10)))
        self.bias = nn.Parameter(torch.tensor(-3.0))
        self.register_buffer("mean_square", torch.zeros(()))
        self.register_buffer("step", torch.zeros((), dtype=torch.long))

    def _reconstruction(
        self, predicted: Tensor, first: Tensor, second: Tensor, mask: Tensor
    ) -> Tensor:
        config = self.config
        weights = config.foreground_weight, config.background_weight
        if config.reconstruction == "weighted":
            return losses.weighted_error(predicted, second, mask, *weights)
        if config.reconstruction == "regions":
            return losses.region_error(predicted, first, second, mask, *weights, config.band)
        return (predicted - second).square().mean()

    def loss(self, frames: Tensor, *labels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """For pairs (B, 2, H, W, 3) uint8. CD-LAM's terms also need `labels`: the second frame's
        mask (B, H, W), the primitive (B,) and the episode's number (B,)."""
        config = self.config
        first, second = to_pixels(frames).unbind(1)
        mask, primitives, episodes = labels or (torch.empty(0),) * 3
        still = first[:: config.pairs_per_still_pair] if config.zero_weight else first[:0]
        means, log_variances = data_parallel(
            self.lam, torch.cat([first, still]), torch.cat([second, still])
        )
        mean = means[: len(first)]
        log_variance = log_variances[: len(first)]
        if self.training:
            momentum = config.scale_momentum if self.step else 0
            self.mean_square.lerp_(mean.detach().square().sum(1).mean(), 1 - momentum)
            self.step += 1

        sample = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        predicted = data_parallel(self.lam.decoder, first, sample[:, None])[:, 0]
        terms = {
            "reconstruction": self._reconstruction(predicted, first, second, mask),
            "kl": losses.free_bits_kl(mean, log_variance, config.free_bits),
        }
        loss = terms["reconstruction"] + config.kl_weight * terms["kl"]
        if config.contrast_weight:
            terms["contrast"] = losses.sigmoid_contrast(
                self.project(mean), primitives, self.log_scale.exp(), self.bias,
                episodes if config.contrast == "balanced" else None,
            )  # fmt: skip
            # Validation always takes the last weight, so that checkpoints can be compared.
            share = config.contrast_schedule.share(
                int(self.step) / self.steps if self.training else 1
            )
            loss = loss + config.contrast_weight * share * terms["contrast"]
        if config.zero_weight:
            terms["zero"] = losses.zero_anchor(
                means[len(first) :], self.mean_square.sqrt(), config.zero_margin
            )
            loss = loss + config.zero_weight * terms["zero"]
        return loss, terms
