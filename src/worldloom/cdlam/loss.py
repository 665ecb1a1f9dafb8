"""What a LAM is trained on: reconstruction alone, or CD-LAM's Stage 1."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cdlam.config import ObjectiveConfig
from worldloom.cdlam.lam import Lam
from worldloom.data.verbs import UNLABELLED
from worldloom.extensions.layered.warping import near
from worldloom.training.pixels import to_pixels
from worldloom.training.whole_batch import as_whole, gathered, normal, place_in_batch

MIN_REGION = 64  # pixels
CHANGE_WINDOW, CHANGE_RATIO = 5, 2  # pixels a side, and times the pair's mean squared change

MOTION_PRIOR_WEIGHT = 0.1


def weighted_error(
    predicted: Tensor, second: Tensor, mask: Tensor, foreground: float, background: float
) -> Tensor:
    """The paper's form: the mean of W (ô - o')², with W = `foreground` on the mask."""
    return (
        torch.where(mask, foreground, background) * (predicted - second).square().mean(1)
    ).mean()


def motion_prior(movers: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """MSE between the moving layers' cover (B, 1, H, W) and where a pair changes most.

    Reconstruction is nearly as good when the moving layer is the scene and the background is the
    body. Without this term, the first weights decide between the two.
    """
    squares = (second - first).square().mean(1, keepdim=True)
    change = F.avg_pool2d(squares, CHANGE_WINDOW, 1, CHANGE_WINDOW // 2)
    changed = change > CHANGE_RATIO * change.mean((2, 3), keepdim=True)
    return F.mse_loss(movers, changed.to(movers))


def region_error(
    predicted: Tensor, first: Tensor, second: Tensor, mask: Tensor,
    foreground: float, background: float, band: int,
) -> Tensor:  # fmt: skip
    """The release's form: the mask's mean error, plus the background's against the *first* frame.

    The `band` pixels around the mask count for neither. A pair with no mask gets plain MSE.
    """

    def mean_over(region: Tensor, target: Tensor) -> Tensor:
        total = ((predicted - target).square().mean(1) * region).sum((1, 2))
        return total / region.sum((1, 2)).clamp(min=MIN_REGION)

    far = 1 - near(mask[:, None].float(), band)[:, 0]
    masked = foreground * mean_over(mask, second) + background * mean_over(far, first)
    return torch.where(
        mask.flatten(1).any(1), masked, (predicted - second).square().mean((1, 2, 3))
    ).mean()


def sigmoid_contrast(
    vectors: Tensor, primitives: Tensor, scale: Tensor, bias: Tensor, episodes: Tensor | None = None
) -> Tensor:
    """The mean over labelled pairs of softplus(-y (scale v·v' + bias)), y = 1 for one primitive.

    With `episodes` (B,) it takes the release's form: a positive pair must span two episodes, and
    positives and negatives each get a mean of their own.
    """
    units = F.normalize(vectors, dim=1)
    same, labelled = primitives[:, None] == primitives, primitives != UNLABELLED
    logits = scale * (units @ units.T).float() + bias
    losses = F.softplus(torch.where(same, -logits, logits))

    def mean_over(pairs: Tensor) -> Tensor:
        pairs = (pairs & labelled & labelled[:, None]).triu(1)
        return (losses * pairs).sum() / pairs.sum().clamp(min=1)

    if episodes is None:
        return mean_over(torch.ones_like(same))
    positive = mean_over(same & (episodes[:, None] != episodes))
    return positive + mean_over(~same) * (positive > 0)


def free_bits_kl(mean: Tensor, log_variance: Tensor, floor: float) -> Tensor:
    """KL from N(0, I) in nats: the sum over dimensions of max(`floor`, the batch's mean)."""
    return (
        ((mean.square() + log_variance.exp() - 1 - log_variance) / 2).mean(0).clamp(min=floor).sum()
    )


def zero_anchor(still: Tensor, scale: Tensor, margin: float) -> Tensor:
    """The mean of max(0, ‖μ(o, o)‖ / (sg(scale) + ε) - margin)², for latents (B, Z)."""
    return (still.norm(dim=1) / (scale.detach() + 1e-8) - margin).clamp(min=0).square().mean()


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
            return weighted_error(predicted, second, mask, *weights)
        if config.reconstruction == "regions":
            return region_error(predicted, first, second, mask, *weights, config.band)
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
            "kl": free_bits_kl(mean, log_variance, config.free_bits),
        }
        loss = terms["reconstruction"] + config.kl_weight * terms["kl"] + warp.penalty
        if self.training and self.prior_steps and warp.movers is not None:
            weight = MOTION_PRIOR_WEIGHT * (1 - self.step / self.prior_steps).relu()
            loss = loss + weight * motion_prior(warp.movers, first, second)
        if config.contrast_weight:
            terms["contrast"] = sigmoid_contrast(
                self.project(mean), gathered(primitives), self.log_scale.exp(), self.bias,
                gathered(episodes) if config.contrast == "balanced" else None,
            )  # fmt: skip
            loss = loss + config.contrast_weight * self._contrast_share() * terms["contrast"]
        if config.zero_weight:
            terms["zero"] = loss.new_zeros(())
            if len(still):
                scale = self.mean_square.sqrt()
                anchor = zero_anchor(means[len(first) :], scale, config.zero_margin)
                terms["zero"] = as_whole(anchor * len(still) / math.ceil(total / every), len(first))
            loss = loss + config.zero_weight * terms["zero"]
        return loss, terms

    def _contrast_share(self) -> Tensor:
        """Validation always takes the last weight, so that checkpoints can be compared."""
        if not self.training:
            return self.contrast_shares[-1]
        step = self.step.clamp(max=len(self.contrast_shares) - 1)
        return self.contrast_shares.index_select(0, step[None])[0]
