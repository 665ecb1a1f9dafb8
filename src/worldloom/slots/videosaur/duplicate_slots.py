"""Finding slots that share one object.

With more slots than objects, the spare ones split objects between them and then swap.
"""

import torch
from torch import Tensor

from worldloom.slots.videosaur.config import DuplicateConfig


def distinct_slots(
    config: DuplicateConfig, shares: Tensor, features: Tensor, centres: Tensor, established: Tensor
) -> Tensor:
    """(B, N): False for a slot whose patches look like, and lie near, those of a senior slot.

    `shares` is (B, N, P), `features` (B, P, C) and the patches' `centres` (P, 2). Slots that were
    `established` (B, N) in the last frame are senior to the rest; then the larger slot is.
    """
    areas = shares.sum(2)
    weights = shares / areas[..., None]
    appearance = (weights @ features).float()
    positions = (weights @ centres).float()
    energy = appearance.square().sum(2)
    # Unlike a cosine, this tells an object from a background slot that holds a sliver of it.
    alike = 2 * appearance @ appearance.mT > config.similarity * (
        energy[:, :, None] + energy[:, None]
    )
    near = (positions[:, :, None] - positions[:, None]).norm(dim=-1) < config.distance
    rank = areas + shares.shape[2] * established
    return ~torch.any(alike & near & (rank[:, :, None] < rank[:, None]), 2)
