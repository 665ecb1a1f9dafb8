"""The terms of CD-LAM's Stage 1. Pixels are (B, 3, H, W) in 0..1, and masks (B, H, W) bool."""

import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.cdlam.warping import near
from worldloom.verbs.primitives import UNLABELLED

MIN_REGION = 64  # pixels
CHANGE_WINDOW, CHANGE_RATIO = 5, 2  # pixels a side, and times the pair's mean squared change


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
