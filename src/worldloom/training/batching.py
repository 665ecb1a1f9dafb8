"""Calling a model on many videos' clips at once, since a small model's cost is mostly per call."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

T = TypeVar("T")
VALUES_AT_ONCE = 1 << 19
GPU_FACTOR = 16


def at_once(on_a_cpu: int, device: torch.device) -> int:
    """A CPU is quickest on what fits its cache, and a GPU on much more."""
    return on_a_cpu if device.type == "cpu" else GPU_FACTOR * on_a_cpu


def across_videos(
    model: Callable[..., Tensor],
    requests: Iterable[tuple[T, tuple[np.ndarray, ...]]],
    values: int = VALUES_AT_ONCE,
) -> Iterator[tuple[T, np.ndarray]]:
    """For each request of a label and arrays (n, ...): the label, and `model(*arrays)` (n, ...).

    The model is called once its first arguments hold this many `values`.
    """
    pending: list[tuple[T, tuple[np.ndarray, ...]]] = []

    def answered() -> Iterator[tuple[T, np.ndarray]]:
        labels, inputs = zip(*pending, strict=True)
        outputs = model(*map(np.concatenate, zip(*inputs, strict=True))).cpu().numpy()
        ends = np.cumsum([len(arrays[0]) for arrays in inputs])
        pending.clear()
        return zip(labels, np.split(outputs, ends[:-1]), strict=True)

    for request in requests:
        pending.append(request)
        if sum(arrays[0].size for _, arrays in pending) >= values:
            yield from answered()
    if pending:
        yield from answered()
