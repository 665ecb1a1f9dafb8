"""Input statistics that are saved with a model's weights."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn


class Normaliser(nn.Module):
    """Standardises the last dimension. Until fitted it changes nothing."""

    mean: Tensor
    std: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("std", torch.ones(width))

    def fit(self, blocks: Iterable[np.ndarray]) -> None:
        """Fit to arrays (..., width), read one at a time. Constant dimensions are not scaled."""
        sums = np.zeros((3, len(self.mean)))
        for block in blocks:
            rows = block.reshape(-1, len(self.mean)).astype(float)
            sums += [(rows**power).sum(0) for power in range(3)]
        _, mean, square = sums / sums[0]
        std = np.sqrt(np.maximum(square - mean**2, 0))
        self.mean.copy_(torch.from_numpy(mean))
        self.std.copy_(torch.from_numpy(np.where(std < 1e-6, 1, std)))

    def forward(self, values: Tensor) -> Tensor:
        return (values - self.mean) / self.std

    def restore(self, values: Tensor) -> Tensor:
        return values * self.std + self.mean
