"""The distance between two sets of slots, in whatever order each is."""

import torch
from torch import Tensor


def least_assignment(costs: Tensor) -> Tensor:
    """The least total (...,) over one-to-one pairings of the rows and columns of (..., N, N).

    Exact, by dynamic programming over the sets of columns used. The loops are over slots only.
    """
    best = {0: costs.new_zeros(costs.shape[:-2])}
    for row in costs.movedim((-2, -1), (0, 1)):
        extended: dict[int, Tensor] = {}
        for used, total in best.items():
            for column, cost in enumerate(row):
                if (taken := used | 1 << column) != used:
                    extended[taken] = (
                        torch.minimum(extended[taken], total + cost)
                        if taken in extended
                        else total + cost
                    )
        best = extended
    return best.popitem()[1]


def matched_error(slots: Tensor, goal: Tensor) -> Tensor:
    """The MSE (...,) of slots (..., N, D) from the `goal` slots that they are best paired with."""
    return (
        least_assignment((slots[..., None, :] - goal[..., None, :, :]).square().mean(-1))
        / slots.shape[-2]
    )
