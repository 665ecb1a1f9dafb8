"""PRM's loss, and the terms that keep its latents from collapsing."""

import torch
import torch.nn.functional as F
from torch import Tensor


def cosine_error(predicted: Tensor, target: Tensor) -> Tensor:
    """1 - cos, (...,) for latents (..., D)."""
    return 1 - F.cosine_similarity(predicted, target, dim=-1)


def vicreg_terms(latents: Tensor, games: Tensor, min_std: float) -> tuple[Tensor, Tensor]:
    """VICReg's two terms for latents (B, T, D), taken within each of the `games` (B,).

    Over all games together, a latent that only names the game would satisfy them. Returns the mean
    of max(0, min_std - std), and the mean squared correlation of two dimensions.
    """
    same = (games[:, None] == games).float()
    shares = same / same.sum(1, keepdim=True)
    centred = latents - (shares @ latents.mean(1))[:, None]
    std = (shares @ centred.square().mean(1) + 1e-6).sqrt()
    once_a_game = shares.diagonal() / shares.diagonal().sum()
    units = F.normalize(centred.flatten(0, 1), dim=0)
    dim = latents.shape[2]
    apart = 1 - torch.eye(dim, device=latents.device)
    correlations = ((units.T @ units).square() * apart).sum() / (dim * (dim - 1))
    return once_a_game @ F.relu(min_std - std).mean(1), correlations
