"""What a LAM is trained on: reconstruction alone, or CD-LAM's three objectives."""

import math

import torch
from torch import Tensor, nn

from worldloom.cdlam import losses
from worldloom.cdlam.config import ObjectiveConfig
from worldloom.cdlam.lam import Lam
from worldloom.nn.pixels import to_pixels
from worldloom.nn.whole_batch import as_whole, gathered, normal, place_in_batch

MOTION_PRIOR_WEIGHT = 0.1


class LamObjective(nn.Module):
    """A LAM, with the parts that only its training needs.

    The motion prior fades to nothing over the first `motion_prior` share of the `steps`.
    """

    mean_square: Tensor
    step: Tensor

    def __init__(
        self, lam: Lam, config: ObjectiveConfig, steps: int, motion_prior: float = 0
    ) -> None:
        super().__init__()
        self.lam = lam
        self.prior_steps = motion_prior * steps
        self.config = config
        width = lam.config.learned_dim
        self.project = nn.Sequential(
            nn.Linear(width, config.projection_width),
            nn.GELU(),
            nn.Linear(config.projection_width, width),
        )
        self.log_scale = nn.Parameter(torch.tensor(math.log(10)))
        self.bias = nn.Parameter(torch.tensor(-3.0))
        shares = [config.contrast_schedule.share(step / steps) for step in range(steps + 1)]
        self.contrast_shares = nn.Buffer(torch.tensor(shares), persistent=False)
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
        start, total = place_in_batch(len(first))
        every = config.pairs_per_still_pair
        still = first[-start % every :: every] if config.zero_weight else first[:0]
        means, log_variances = self.lam(torch.cat([first, still]), torch.cat([second, still]))
        mean, log_variance = means[: len(first)], log_variances[: len(first)]
        sample = mean + (log_variance / 2).exp() * normal(mean.shape, mean.device)
        warp = self.lam.decoder.warp(first, sample[:, None])
        predicted = self.lam.decoder.finish(warp.frames, sample[:, None])[:, 0]
        if config.free_bits or config.contrast_weight or config.zero_weight:
            mean, log_variance = gathered(torch.stack([mean, log_variance], 1)).unbind(1)
        if self.training:
            weight = 1 - config.scale_momentum * (self.step > 0)
            self.mean_square.lerp_(mean.detach().square().sum(1).mean(), weight)
            self.step += 1

        terms = {
            "reconstruction": self._reconstruction(predicted, first, second, mask),
            "kl": losses.free_bits_kl(mean, log_variance, config.free_bits),
        }
        loss = terms["reconstruction"] + config.kl_weight * terms["kl"] + warp.penalty
        if self.training and self.prior_steps and warp.movers is not None:
            weight = MOTION_PRIOR_WEIGHT * (1 - self.step / self.prior_steps).relu()
            loss = loss + weight * losses.motion_prior(warp.movers, first, second)
        if config.contrast_weight:
            terms["contrast"] = losses.sigmoid_contrast(
                self.project(mean), gathered(primitives), self.log_scale.exp(), self.bias,
                gathered(episodes) if config.contrast == "balanced" else None,
            )  # fmt: skip
            loss = loss + config.contrast_weight * self._contrast_share() * terms["contrast"]
        if config.zero_weight:
            terms["zero"] = loss.new_zeros(())
            if len(still):
                scale = self.mean_square.sqrt()
                anchor = losses.zero_anchor(means[len(first) :], scale, config.zero_margin)
                terms["zero"] = as_whole(anchor * len(still) / math.ceil(total / every), len(first))
            loss = loss + config.zero_weight * terms["zero"]
        return loss, terms

    def _contrast_share(self) -> Tensor:
        """Validation always takes the last weight, so that checkpoints can be compared."""
        if not self.training:
            return self.contrast_shares[-1]
        step = self.step.clamp(max=len(self.contrast_shares) - 1)
        return self.contrast_shares.index_select(0, step[None])[0]
