"""PRM's causal transformer: actions are the queries, and states the keys and values."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.nn.config import TransformerConfig
from worldloom.nn.kernels import attention
from worldloom.prm.config import Attention
from worldloom.prm.encoder import group_norm

# For each layer, the keys and values (2, B, heads, steps, head_dim) of the steps so far.
Cache = dict[int, Tensor]


class StepNorm(nn.Module):
    """Group normalisation of each step (..., width) by itself, so that none sees a later one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = group_norm(width)

    def forward(self, steps: Tensor) -> Tensor:
        return self.norm(steps.flatten(0, -2)).view_as(steps)


class Layer(nn.Module):
    def __init__(self, config: TransformerConfig, window: int) -> None:
        super().__init__()
        width = config.width
        self.heads = config.heads
        self.window = window
        self.dropout = config.dropout
        inner = config.heads * config.head_dim if config.head_dim else width
        self.query = nn.Sequential(StepNorm(width), nn.Linear(width, inner))
        self.key_value = nn.Sequential(StepNorm(width), nn.Linear(width, 2 * inner))
        self.out = nn.Linear(inner, width)
        self.mlp = nn.Sequential(
            StepNorm(width),
            nn.Linear(width, config.mlp_dim),
            nn.GELU(),
            nn.Linear(config.mlp_dim, width),
        )

    def _bias(self, queries: int, keys: int, like: Tensor) -> Tensor:
        """(heads, queries, keys). Position counts only as age (ALiBi), and no further back than a
        training window, so a rollout can go on for ever."""
        steps = torch.arange(keys, device=like.device)
        age = steps[-queries:, None] - steps
        slopes = 4 * 2 ** (-6 * torch.arange(self.heads, device=like.device) / self.heads)
        return (
            (-slopes[:, None, None] * age)
            .masked_fill((age < 0) | (age >= self.window), -torch.inf)
            .to(like)
        )

    def forward(
        self, stream: Tensor, memory: Tensor, earlier: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """New steps (B, T, width), and the keys and values that later steps will need."""
        query = self.query(stream).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        pairs = self.key_value(memory).unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        pairs = pairs if earlier is None else torch.cat([earlier, pairs], 3)
        bias = self._bias(query.shape[2], pairs.shape[3], query)
        dropout = self.dropout * self.training
        stream = stream + self.out(
            attention(query, pairs[0], pairs[1], bias, dropout).transpose(1, 2).flatten(2)
        )
        return stream + F.dropout(self.mlp(stream), dropout), pairs[:, :, :, -self.window :]


class Dynamics(nn.Module):
    def __init__(
        self, config: TransformerConfig, kind: Attention, latent_dim: int, actions: int, window: int
    ) -> None:
        super().__init__()
        width = config.width
        self.encode_action = nn.Sequential(
            nn.Embedding(actions, width), nn.Linear(width, width), StepNorm(width), nn.ReLU(),
            nn.Linear(width, width), nn.Tanh(),
        )  # fmt: skip
        self.embed_state = nn.Linear(latent_dim, width)
        self.join = nn.Linear(2 * width, width) if kind == "self" else None
        self.layers = nn.ModuleList(Layer(config, window) for _ in range(config.layers))
        self.head = nn.Sequential(StepNorm(width), nn.Linear(width, latent_dim))

    def forward(self, states: Tensor, actions: Tensor, cache: Cache | None = None) -> Tensor:
        """Output t (B, T, D) sees states (B, T, D) and actions (B, T) up to t, and the cache."""
        cache = {} if cache is None else cache
        stream = self.encode_action(actions)
        memory = self.embed_state(states)
        if self.join:
            stream = self.join(torch.cat([memory, stream], 2))
        for index, layer in enumerate(self.layers):
            stream, cache[index] = layer(stream, stream if self.join else memory, cache.get(index))
        return self.head(stream)
