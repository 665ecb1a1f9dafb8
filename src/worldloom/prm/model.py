"""PRM (Song et al., 2026): an image encoder, and a transformer whose queries are actions."""

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from worldloom.data.store.checkpoints import SavedModel
from worldloom.pipeline.errors import WorldloomError
from worldloom.prm.config import Attention, PrmConfig
from worldloom.prm.encoder import ImageEncoder, group_norm
from worldloom.prm.loss import cosine_error, vicreg_terms
from worldloom.training.config import TransformerConfig
from worldloom.training.kernels import attention
from worldloom.training.layers import mlp
from worldloom.training.pixels import checked_frames
from worldloom.training.whole_batch import gathered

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


class SavedPrmConfig(PrmConfig):
    size: tuple[PositiveInt, PositiveInt]
    actions: PositiveInt


class Prm(SavedModel):
    model_name = "prm"
    config_type = SavedPrmConfig

    def __init__(self, config: SavedPrmConfig) -> None:
        super().__init__()
        self.config: SavedPrmConfig = config
        dim, width = config.latent_dim, config.transformer.width
        self.encoder = ImageEncoder(config.encoder, config.size, dim, config.remedies.keypoints)
        self.dynamics = Dynamics(
            config.transformer, config.attention, dim, config.actions, config.window - 1
        )
        self.inverse = (
            mlp(2 * dim, width, config.actions) if config.remedies.inverse_weight else None
        )
        if config.remedies.residual:
            for weight in self.dynamics.head[-1].parameters():
                nn.init.zeros_(weight)

    def for_game(self, game: str) -> "Prm":
        return self

    def observe(self, frames: Tensor, actions: Tensor) -> Tensor:
        """Latents (B, T, D) of frames (B, T, H, W, 3). Each depends on its own frame alone."""
        return self.encoder(frames)

    def forward(self, states: Tensor, actions: Tensor, cache: Cache | None = None) -> Tensor:
        """The state (B, T, D) after each of the states (B, T, D) and actions (B, T).

        A cosine loss leaves the length free, so a prediction takes that of the state before it.
        """
        with torch.autocast(states.device.type, enabled=False):
            output = self.dynamics(states, actions, cache)
        direction = F.normalize(
            states + output if self.config.remedies.residual else output, dim=-1
        )
        return direction * states.detach().norm(dim=-1, keepdim=True)

    def imagine(self, first: Tensor, actions: Tensor) -> Tensor:
        """Open loop: the states (B, T, D) that follow a state (B, D) under actions (B, T)."""
        states = [first[:, None]]
        cache = Cache()
        for action in actions.split(1, 1):
            states.append(self(states[-1], action, cache))
        return torch.cat(states[1:], 1)

    def loss(
        self, frames: Tensor, actions: Tensor, games: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """For frames (B, T, H, W, 3), the actions (B, T) taken at them, and games' numbers (B,)."""
        latents = self.encoder(frames)
        remedies = self.config.remedies
        targets = latents.detach() if self.config.stop_gradient else latents
        terms = {
            "cosine": cosine_error(self(latents[:, :-1], actions[:, :-1]), targets[:, 1:]).mean()
        }
        with torch.autocast(frames.device.type, enabled=False):
            terms["variance"], terms["covariance"] = vicreg_terms(
                gathered(latents), gathered(games), remedies.min_std
            )
        loss = (
            terms["cosine"]
            + remedies.variance_weight * terms["variance"]
            + remedies.covariance_weight * terms["covariance"]
        )
        if self.inverse:
            logits = self.inverse(torch.cat([latents[:, :-1], 4 * latents.diff(dim=1)], 2)).float()
            terms["inverse"] = F.cross_entropy(logits.flatten(0, 1), actions[:, :-1].flatten())
            loss = loss + remedies.inverse_weight * terms["inverse"]
        return loss, terms

    @torch.no_grad()
    def encode(self, frames: np.ndarray | Tensor) -> Tensor:
        """Latents (..., D) of frames (..., H, W, 3) uint8."""
        return self.encoder(
            checked_frames(frames, self.config.size, 3).to(self.encoder.project.weight.device)
        )

    @torch.no_grad()
    def rollout(self, frame: np.ndarray | Tensor, actions: np.ndarray | Tensor) -> Tensor:
        """The latents (..., T, D) that follow a frame (..., H, W, 3) under actions (..., T)."""
        first = self.encode(frame)
        steps = torch.as_tensor(actions, device=first.device)
        count = self.config.actions
        fits = steps.ndim and steps.numel() and steps.shape[:-1] == first.shape[:-1]
        if not fits or steps.is_floating_point() or steps.min() < 0 or steps.max() >= count:
            raise WorldloomError(
                f"rollout needs, for each frame, a row of whole actions from 0 to {count - 1}"
            )
        return self.imagine(
            first.reshape(-1, first.shape[-1]), steps.long().reshape(-1, steps.shape[-1])
        ).view(*steps.shape, -1)


class RolloutObjective(nn.Module):
    """Trains a PRM's predictor on its own open-loop predictions, against frozen latents."""

    def __init__(self, prm: Prm) -> None:
        super().__init__()
        self.prm = prm

    def loss(
        self, latents: Tensor, actions: Tensor, games: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        errors = cosine_error(
            self.prm.imagine(latents[:, 0], actions[:, :-1]), latents[:, 1:]
        ).mean(0)
        # Early steps count for more: late ones are mostly noise that no model could foresee.
        weights = torch.arange(1, len(errors) + 1, device=errors.device) ** -0.5
        return errors @ weights / weights.sum(), {"first_step": errors[0], "last_step": errors[-1]}
