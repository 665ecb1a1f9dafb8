"""The layers that the models share."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.training.config import TransformerConfig
from worldloom.training.kernels import attention, linear


def mlp(*widths: int) -> nn.Sequential:
    """Linear layers of the given widths, with a ReLU between each two."""
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers[:-1])


class Block(nn.Module):
    """Attention and then an MLP, each added to its input, and by default each after a norm.

    The attention's scores are q·k / √d, for heads of d numbers, or if `sharp` q·k · √d.
    """

    def __init__(self, config: TransformerConfig, sharp: bool = False) -> None:
        super().__init__()
        self.sharp = sharp
        width = config.width
        self.heads = config.heads
        self.dropout = config.dropout
        inner = config.heads * config.head_dim if config.head_dim else width
        self.norm = nn.LayerNorm(width) if config.attention_norm else nn.Identity()
        self.query = nn.Linear(width, inner)
        self.key_value = nn.Linear(width, 2 * inner)
        self.out = nn.Linear(inner, width)
        self.mlp: Any = nn.Sequential(
            nn.LayerNorm(width),
            nn.Linear(width, config.mlp_dim),
            nn.GELU() if config.activation == "gelu" else nn.ReLU(),
            nn.Linear(config.mlp_dim, width),
        )

    def start_as_identity(self) -> None:
        for layer in (self.out, self.mlp[-1]):
            for weight in layer.parameters():
                nn.init.zeros_(weight)

    def forward(
        self,
        tokens: Tensor,
        context: Tensor | None = None,
        allowed: Tensor | None = None,
        outputs: slice = slice(None),
    ) -> Tensor:
        """Tokens (B, L, width) attend to `context` (B, S, width), by default to themselves.

        `allowed` broadcasts to (B, heads, L, S). Only the tokens in `outputs` are computed.
        """
        normed = self.norm(tokens)
        query = (
            linear(self.query, normed[:, outputs]).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        )
        if self.sharp:
            query = query * query.shape[-1]
        pairs = linear(self.key_value, normed if context is None else context)
        key, value = pairs.unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        dropout = self.dropout if self.training else 0.0
        if allowed is not None and allowed.shape[-2] > 1:
            allowed = allowed[..., outputs, :]
        mixed = attention(query, key, value, allowed, dropout).transpose(1, 2).flatten(2)
        tokens = tokens[:, outputs] + F.dropout(linear(self.out, mixed), dropout)
        norm, widen, activation, narrow = self.mlp
        if isinstance(activation, nn.GELU):
            hidden = linear(widen, norm(tokens), gelu=True)
        else:
            hidden = activation(linear(widen, norm(tokens)))
        return tokens + F.dropout(linear(narrow, hidden), dropout)


class Transformer(nn.Module):
    """A stack of self-attention blocks, and by default a final norm."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width) if config.final_norm else nn.Identity()

    def forward(
        self, tokens: Tensor, allowed: Tensor | None = None, outputs: slice = slice(None)
    ) -> Tensor:
        """(B, L, width) to the tokens in `outputs`, which are all that the last block computes."""
        *early, last = self.blocks
        for block in early:
            tokens = block(tokens, allowed=allowed)
        return self.norm(last(tokens, allowed=allowed, outputs=outputs))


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


def conv_relu(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.ReLU(inplace=True))


def enlarging(inputs: int, outputs: int, times: int = 2) -> nn.Sequential:
    """A linear layer from each cell of a map to `times` by `times` cells."""
    return nn.Sequential(nn.Conv2d(inputs, times**2 * outputs, 1), nn.PixelShuffle(times))
