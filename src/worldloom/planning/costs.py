"""What a plan costs: how far the slots that it leads to are from the goal's."""

from collections.abc import Callable
from functools import reduce
from math import sqrt

import torch
from torch import Tensor

from worldloom.planning.config import PlannerConfig

# From n futures, as slots (n, T, N, D) and proprioception (n, T, P), and their goals' slots
# (n, N, D), to costs (n,).
OwnCost = Callable[[Tensor, Tensor, Tensor], Tensor]


def _least_totals(costs: Tensor) -> list[Tensor]:
    """For each set of k columns of (..., N, N), as bits: its least total with the first k rows."""
    rows = [row.unbind() for row in costs.movedim((-2, -1), (0, 1))]
    totals = [costs.new_zeros(costs.shape[:-2])]
    for used in range(1, 1 << len(rows)):
        last = enumerate(rows[used.bit_count() - 1])
        ways = (totals[used ^ 1 << column] + cost for column, cost in last if used >> column & 1)
        totals.append(reduce(torch.minimum, ways))
    return totals


def assigned_columns(costs: Tensor) -> Tensor:
    """Each row's column (..., N), in the one-to-one pairing of (..., N, N) with the least total.

    Exact, by dynamic programming over the sets of columns used. The loops are over slots only.
    """
    totals = torch.stack(_least_totals(costs), -1)
    bits = 2 ** torch.arange(costs.shape[-1], device=costs.device)
    left = bits.sum().expand(*costs.shape[:-2], 1)
    columns = []
    for row in reversed(costs.unbind(-2)):
        ways = (totals.gather(-1, left ^ bits) + row).masked_fill(left & bits == 0, torch.inf)
        columns.append(ways.argmin(-1, keepdim=True))
        left = left ^ bits[columns[-1]]
    return torch.cat(columns[::-1], -1)


def matched_to(slots: Tensor, others: Tensor) -> Tensor:
    """Slots (..., N, D), in the order that is nearest to the `others`."""
    distances = (others[..., None, :] - slots[..., None, :, :]).square().mean(-1)
    return slots.take_along_dim(assigned_columns(distances)[..., None], -2)


def goal_errors(
    slots: Tensor, goals: Tensor, proprio_errors: Tensor, config: PlannerConfig, by_place: bool
) -> Tensor:
    """The errors (n, E) whose squares sum to the costs of n futures (n, T, N, D).

    A cost is the last slots' MSE from the `goals` (n, N, D), plus `path_weight` times its mean on
    the way, plus `proprio_weight` times the mean square of the `proprio_errors` (n, P) at the end.
    Slots are matched to the goal's, or with `by_place` compared index by index.
    """
    slots = slots if config.path_weight else slots[:, -1:]
    errors = (slots if by_place else matched_to(slots, goals[:, None])) - goals[:, None]
    terms = [
        (1, errors[:, -1].flatten(1)),
        (config.path_weight, errors.flatten(1)),
        (config.proprio_weight, proprio_errors),
    ]
    return torch.cat([sqrt(weight / own.shape[1]) * own for weight, own in terms if weight], 1)
