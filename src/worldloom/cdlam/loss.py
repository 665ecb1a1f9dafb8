"""CD-LAM's Stage 1 loss, which debiases a pretrained LAM. At step k,

    L = L_emb + λ_ctr(k) L_ctr + λ_KL L_KL + λ_zero L_zero

    L_emb  = mean W (ô - o')²,  W = w_fg M + w_bg (1 - M)      `weighted_error`
    L_ctr  = mean_ij softplus(-y_ij (τ v_i·v_j + b))           `sigmoid_contrast`
    L_KL   = Σ_d max(floor, KL_d)                              `free_bits_kl`
    L_zero = mean max(0, ‖μ(o, o)‖ / (sg(s) + ε) - m)²         `zero_anchor`

ô is the decoder's guess of the next frame o', and M masks the body and what it handles. v is a unit
projection of the latent's mean μ, and y is 1 for two pairs of one primitive and else -1. s is the
running RMS of ‖μ‖, and sg stops the gradient. The paper has one weight, λ_cal, for the last two.
`Stage1Objective` in debiasing.py feeds these functions from a LAM.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.cdlam.lam import kl_by_dimension
from worldloom.data.verbs import UNLABELLED

MIN_REGION = 64  # pixels


def stage_1_loss(
    reconstruction: Tensor,
    kl: Tensor,
    contrast: Tensor | float = 0,
    zero: Tensor | float = 0,
    *,
    contrast_weight: Tensor | float,
    kl_weight: float,
    zero_weight: float,
) -> Tensor:
    """L, from its terms."""
    return reconstruction + kl_weight * kl + contrast_weight * contrast + zero_weight * zero


def weighted_error(
    predicted: Tensor, second: Tensor, mask: Tensor, foreground: float, background: float
) -> Tensor:
    """L_emb, for pixels (B, 3, H, W) and a mask (B, H, W)."""
    weights = torch.where(mask, foreground, background)
    return (weights * (predicted - second).square().mean(1)).mean()


def sigmoid_contrast(
    vectors: Tensor, primitives: Tensor, scale: Tensor, bias: Tensor, episodes: Tensor | None = None
) -> Tensor:
    """L_ctr over the labelled pairs of `vectors` (B, Z), with `primitives` (B,) and τ as `scale`.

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


def contrast_share(progress: float, starts: float, peaks: float, final_share: float) -> float:
    """λ_ctr as a share of its peak, when `progress` of the steps are done."""
    if progress < starts:
        return 0
    if progress < peaks:
        return (progress - starts) / (peaks - starts)
    fallen = (1 - math.cos(math.pi * (progress - peaks) / (1 - peaks))) / 2
    return 1 - (1 - final_share) * fallen


def free_bits_kl(mean: Tensor, log_variance: Tensor, floor: float) -> Tensor:
    """L_KL in nats, for Gaussians (B, Z). KL_d is the batch's mean in dimension d."""
    return kl_by_dimension(mean, log_variance).clamp(min=floor).sum()


def zero_anchor(still: Tensor, scale: Tensor, margin: float) -> Tensor:
    """L_zero, for the means (B, Z) of pairs that show one frame twice."""
    return (still.norm(dim=1) / (scale.detach() + 1e-8) - margin).clamp(min=0).square().mean()


def region_error(
    predicted: Tensor, first: Tensor, second: Tensor, mask: Tensor,
    foreground: float, background: float, band: int,
) -> Tensor:  # fmt: skip
    """The release's L_emb: the mask's mean error, plus the background's against the *first* frame.

    The `band` pixels around the mask count for neither. A pair with no mask gets plain MSE.
    """

    def mean_over(region: Tensor, target: Tensor) -> Tensor:
        total = ((predicted - target).square().mean(1) * region).sum((1, 2))
        return total / region.sum((1, 2)).clamp(min=MIN_REGION)

    far = 1 - F.max_pool2d(mask[:, None].float(), 2 * band + 1, 1, band)[:, 0]
    masked = foreground * mean_over(mask, second) + background * mean_over(far, first)
    return torch.where(
        mask.flatten(1).any(1), masked, (predicted - second).square().mean((1, 2, 3))
    ).mean()
