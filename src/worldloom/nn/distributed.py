"""Data-parallel training: a batch's rows are split among processes.

Every process holds the whole batch and samples the same masks and noise for it. Each runs the
network on its own rows, and then all of them have all the outputs. So a loss that pairs rows or
takes their statistics needs no second form, and its gradient is that of a single process.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from worldloom.pipeline import processes


class _Gathered(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, own: Tensor, rows: slice, total: int) -> Tensor:
        context.rows = rows
        whole = own.new_zeros(total, *own.shape[1:], dtype=torch.float32)
        whole[rows] = own
        torch.distributed.all_reduce(whole)
        return whole.to(own.dtype)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        total = gradient.to(torch.float32, memory_format=torch.contiguous_format, copy=True)
        torch.distributed.all_reduce(total)
        return total[context.rows].to(gradient.dtype), None, None


def data_parallel(network: Callable[..., Any], *inputs: Tensor) -> Any:
    """`network(*inputs)`, for a network whose output rows each depend on one row of the inputs.

    It returns a tensor or a tuple of them. Dropout is the only random thing that it may do.
    """
    rank = processes.rank()
    count = processes.count()
    total = len(inputs[0])
    if count == 1 or total < count:
        return network(*inputs)
    rows = slice(total * rank // count, total * (rank + 1) // count)
    with torch.random.fork_rng([inputs[0].device] if inputs[0].is_cuda else []):
        torch.manual_seed(int(torch.randint(2**31, ())) + rank)
        outputs = network(*(part[rows] for part in inputs))
    if isinstance(outputs, Tensor):
        return _Gathered.apply(outputs, rows, total)
    return tuple(_Gathered.apply(output, rows, total) for output in outputs)


def average_gradients(weights: list[Tensor]) -> None:
    if processes.count() > 1:
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        mean = torch.cat([gradient.flatten() for gradient in gradients]) / processes.count()
        torch.distributed.all_reduce(mean)
        for gradient, part in zip(
            gradients, mean.split([g.numel() for g in gradients]), strict=True
        ):
            gradient.copy_(part.view_as(gradient))
