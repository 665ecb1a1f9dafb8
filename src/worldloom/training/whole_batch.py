"""What a loss uses so that it comes out alike however its batch is cut into pieces.

With several processes, or with accumulation, a model is given one piece at a time, and the pieces'
losses are averaged by their rows. A mean over rows needs nothing more. Outside the training loop,
and for a batch in one piece, these functions are plain torch.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Piece:
    """Some `rows` of a batch of `total`. A piece with none is given the first, at no weight.

    The `generator` is seeded alike for all pieces. `gather` takes this piece's values of a tensor,
    and gives the whole batch's.
    """

    rows: range
    total: int
    generator: torch.Generator
    gather: Callable[[Tensor], Tensor]


_current: list[Piece] = []


@contextmanager
def as_piece(piece: Piece) -> Iterator[None]:
    _current.append(piece)
    try:
        yield
    finally:
        _current.pop()


def place_in_batch(rows: int) -> tuple[int, int]:
    """For the piece of this many rows: its first row's number, and the whole batch's size."""
    if not _current:
        return 0, rows
    return _current[-1].rows.start if _current[-1].rows else 0, _current[-1].total


def _sampled(sample: Callable[..., Tensor], shape: Sequence[int], device: torch.device) -> Tensor:
    start, total = place_in_batch(shape[0])
    generator = _current[-1].generator if _current else None
    return sample((total, *shape[1:]), generator=generator, device=device)[start : start + shape[0]]


def uniform(shape: Sequence[int], device: torch.device) -> Tensor:
    """`torch.rand`, such that a row's values depend only on its number in the whole batch."""
    return _sampled(torch.rand, shape, device)


def normal(shape: Sequence[int], device: torch.device) -> Tensor:
    """`torch.randn`, likewise."""
    return _sampled(torch.randn, shape, device)


def as_whole(partial_sum: Tensor, rows: int) -> Tensor:
    """A sum over this piece's `rows`, scaled so that the pieces' average is the whole sum."""
    return partial_sum * (place_in_batch(rows)[1] / rows) if _current else partial_sum


def gathered(values: Tensor) -> Tensor:
    """The whole batch's `values` (B, ...), for a loss that pairs rows or takes their statistics."""
    if not _current:
        return values
    piece = _current[-1]
    whole = piece.gather(values.detach()[: len(piece.rows)])
    if not values.requires_grad:
        return whole
    # Zero in value. Every piece computes the same loss, and passes back its own rows' gradient.
    live = as_whole(values - values.detach(), len(values))[: len(piece.rows)]
    start, stop = piece.rows.start, piece.rows.stop
    return torch.cat([whole[:start], whole[start:stop] + live, whole[stop:]])


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Over the whole batch, of two tensors (B, ...). It is 0 where nothing has weight."""
    total = gathered(weights.reshape(len(weights), -1).sum(1, dtype=torch.float32)).sum()
    return as_whole((values * weights).sum(), len(values)) / total.clamp(min=1)
