"""A known defect, for the measures to detect: latents that are mixed with their scene."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from worldloom.cdlam.lam import BaseLam, Lam
from worldloom.extensions.layered.lam import LayeredLam
from worldloom.extensions.layered.warping import local_flow
from worldloom.training.layers import Normaliser

NUISANCES, COLOURS = 5, 3
LEAST_SPREAD = 0.03  # of a standardised colour axis; grey video has two with none


def nuisance(first: Tensor, second: Tensor) -> Tensor:
    """(B, 5) for pixels (B, 3, H, W): the camera's motion, and the scene's mean colour."""
    camera = local_flow(first, second).flatten(2).quantile(0.5, 2)
    return torch.cat([camera, first.mean((2, 3))], 1)


def _main_axes(rows: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The spreads (count,) and directions (D, count) in which rows (n, D) vary most."""
    variances, directions = torch.linalg.eigh(torch.atleast_2d(rows.T.cov()))
    return variances[-count:].clamp(min=0).sqrt(), directions[:, -count:]


class PlantedBias(nn.Module):
    mixing: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.nuisances = Normaliser(NUISANCES)
        self.register_buffer("mixing", torch.zeros(NUISANCES, width))

    def fit(self, nuisances: Tensor, latents: Tensor, strength: float) -> None:
        """Mix each axis of the colours into one of the latents' main directions, with `strength`
        times its spread. `nuisances` (n, 5) and `latents` (n, Z) are of n pairs.

        The camera's motion is no defect to FDCE, since a world model draws better for knowing it.
        Its rows stay zero, but the planted LAMs that earlier releases stored use them.
        """
        self.nuisances.fit([nuisances.numpy()])
        spreads, directions = _main_axes(latents, COLOURS)
        sizes, axes = _main_axes(self.nuisances(nuisances)[:, -COLOURS:], len(spreads))
        scales = strength * spreads / sizes.clamp(min=LEAST_SPREAD)
        self.mixing[-COLOURS:] = (axes * scales) @ directions.T

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        return self.nuisances(nuisance(first, second).float()) @ self.mixing


class Planted(BaseLam):
    """It goes before a LAM's class, and adds the bias to that LAM's latents."""

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.planted = PlantedBias(config.learned_dim)

    def _mean(self, first: Tensor, second: Tensor) -> Tensor:
        return super()._mean(first, second) + self.planted(first, second)


class PlantedLam(Planted, Lam):
    model_name = "planted_lam"


class PlantedLayeredLam(Planted, LayeredLam):
    model_name = "planted_layered_lam"


PLANTED: dict[type[BaseLam], type[Planted]] = {Lam: PlantedLam, LayeredLam: PlantedLayeredLam}


def with_planted_bias(
    lam: BaseLam, pairs: Iterable[tuple[Tensor, Tensor]], strength: float
) -> Planted:
    """A copy on the CPU, whose bias is fitted to blocks of pixel pairs, each (n, 3, H, W)."""
    measured = [(nuisance(*pair), lam.between(*pair).cpu()) for pair in pairs]
    nuisances, latents = map(torch.cat, zip(*measured, strict=True))
    copy = PLANTED[type(lam)](lam.config)
    copy.load_state_dict(copy.state_dict() | lam.state_dict())
    copy.planted.fit(nuisances, latents[:, : lam.config.learned_dim], strength)
    return copy.eval()
