"""PRM (Song et al., 2026): an image encoder, and a transformer whose queries are actions.

x[t] = encoder(frame[t])
x̂[t+1] = dynamics(x[1..t], a[1..t])
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.data.store.checkpoints import SavedModel
from worldloom.pipeline.errors import WorldloomError
from worldloom.prm.config import PrmConfig
from worldloom.prm.encoder import ImageEncoder, group_norm
from worldloom.prm.loss import prediction_loss
from worldloom.training.arguments import checked, numbers, rgb
from worldloom.training.config import TransformerConfig
from worldloom.training.kernels import attention
from worldloom.training.pixels import checked_frames

# For each layer, the keys and values (2, B, heads, steps, head_dim) of the steps so far.
Cache = dict[int, Tensor]


class StepNorm(nn.Module):
    """Group normalisation of each step (..., width) by itself, so that none sees a later one."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = group_norm(width)

    def forward(self, steps: Tensor) -> Tensor:
        return self.norm(steps.flatten(0, -2)).view_as(steps)


def _norm(width: int, wanted: bool) -> nn.Module:
    return StepNorm(width) if wanted else nn.Identity()


class ActionQueryAttention(nn.Module):
    """softmax(Q Kᵀ / √d) V, with Q from the actions, and K and V from the states.

    Step t attends to the last `window` states up to its own.
    """

    def __init__(self, config: TransformerConfig, window: int) -> None:
        super().__init__()
        width = config.width
        self.heads = config.heads
        self.window = window
        self.dropout = config.dropout
        inner = config.heads * config.head_dim if config.head_dim else width
        normed = config.attention_norm
        self.to_query = nn.Sequential(_norm(width, normed), nn.Linear(width, inner))
        self.to_key_value = nn.Sequential(_norm(width, normed), nn.Linear(width, 2 * inner))
        self.to_output = nn.Linear(inner, width)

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
        self, actions: Tensor, states: Tensor, earlier: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """For embedded actions and states (B, T, width): the output (B, T, width), and the keys
        and values that the next steps take as `earlier`."""
        query = self.to_query(actions).unflatten(-1, (self.heads, -1)).transpose(1, 2)
        pairs = self.to_key_value(states).unflatten(-1, (2, self.heads, -1)).permute(2, 0, 3, 1, 4)
        pairs = pairs if earlier is None else torch.cat([earlier, pairs], 3)
        bias = self._bias(query.shape[2], pairs.shape[3], query)
        attended = attention(query, pairs[0], pairs[1], bias, self.dropout * self.training)
        return self.to_output(attended.transpose(1, 2).flatten(2)), pairs[:, :, :, -self.window :]


class Layer(nn.Module):
    """Attention, then an MLP, each added to the stream of actions."""

    def __init__(self, config: TransformerConfig, window: int) -> None:
        super().__init__()
        width = config.width
        self.dropout = config.dropout
        self.attention = ActionQueryAttention(config, window)
        self.mlp = nn.Sequential(
            StepNorm(width),
            nn.Linear(width, config.mlp_dim),
            nn.GELU() if config.activation == "gelu" else nn.ReLU(),
            nn.Linear(config.mlp_dim, width),
        )

    def forward(
        self, stream: Tensor, states: Tensor, earlier: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        attended, pairs = self.attention(stream, states, earlier)
        stream = stream + attended
        return stream + F.dropout(self.mlp(stream), self.dropout * self.training), pairs


class Dynamics(nn.Module):
    """The action encoder and the transformer.

    In the paper's ablation, `attention: self`, each action is joined to its state, and that one
    stream gives the queries, the keys and the values.
    """

    def __init__(self, config: PrmConfig) -> None:
        super().__init__()
        transformer, width = config.transformer, config.transformer.width
        self.encode_action = nn.Sequential(
            nn.Embedding(config.actions, width), nn.Linear(width, width), StepNorm(width),
            nn.ReLU(), nn.Linear(width, width), nn.Tanh(),
        )  # fmt: skip
        self.embed_state = nn.Linear(config.latent_dim, width)
        self.join = nn.Linear(2 * width, width) if config.attention == "self" else None
        self.layers = nn.ModuleList(
            Layer(transformer, config.window - 1) for _ in range(transformer.layers)
        )
        self.head = nn.Sequential(
            _norm(width, transformer.final_norm), nn.Linear(width, config.latent_dim)
        )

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


class Prm(SavedModel):
    """A subclass may give its own `encoder`, from frames (..., H, W, 3) to latents (..., D)."""

    model_name = "prm"
    config_type = PrmConfig
    config: PrmConfig

    def __init__(self, config: PrmConfig, encoder: nn.Module | None = None) -> None:
        super().__init__()
        self.config = config
        self.encoder = encoder or ImageEncoder(config.encoder, config.size, config.latent_dim)
        self.dynamics = Dynamics(config)

    def for_game(self, game: str) -> "Prm":
        """One model serves every game."""
        return self

    def observe(self, frames: Tensor, actions: Tensor) -> Tensor:
        """Latents (B, T, D) of frames (B, T, H, W, 3). Each depends on its own frame alone."""
        return self.encoder(frames)

    def direction(self, states: Tensor, actions: Tensor, cache: Cache | None) -> Tensor:
        """Each next state (B, T, D), at any length. It is computed in 32 bits, as latents are."""
        with torch.autocast(states.device.type, enabled=False):
            return self.dynamics(states, actions, cache)

    def forward(self, states: Tensor, actions: Tensor, cache: Cache | None = None) -> Tensor:
        """The state (B, T, D) after each of the states (B, T, D) and actions (B, T).

        A cosine loss leaves the length free, so a prediction takes that of the state before it.
        """
        direction = F.normalize(self.direction(states, actions, cache), dim=-1)
        return direction * states.detach().norm(dim=-1, keepdim=True)

    def imagine(self, first: Tensor, actions: Tensor, cache: Cache | None = None) -> Tensor:
        """Open loop: the states (B, T, D) that follow a state (B, D) under actions (B, T)."""
        states = [first[:, None]]
        cache = Cache() if cache is None else cache
        for action in actions.split(1, 1):
            states.append(self(states[-1], action, cache))
        return torch.cat(states[1:], 1)

    def next_states(self, frames: Tensor, actions: Tensor) -> Tensor:
        return self(self.encoder(frames), actions)

    def foresee(self, frames: Tensor, taken: Tensor, plans: Tensor) -> Tensor:
        """The states (B, N, T, D) under plans (B, N, T) that start at the last of the frames
        (B, K, H, W, 3). The actions (B, K - 1) were `taken` between those frames."""
        seen, taken = (
            x.repeat_interleave(plans.shape[1], 0) for x in (self.encoder(frames), taken)
        )
        cache = Cache()
        if taken.shape[1]:
            self(seen[:, :-1], taken, cache)
        return self.imagine(seen[:, -1], plans.flatten(0, 1), cache).unflatten(0, plans.shape[:2])

    def comparable(self, states: Tensor) -> Tensor:
        """Under a cosine loss, only a state's direction is predicted."""
        return F.normalize(states, dim=-1)

    def latent_loss(self, latents: Tensor, actions: Tensor) -> Tensor:
        """Every step of the latents (B, T, D) is predicted in parallel, from the true ones, or
        else open loop from the first."""
        if self.config.open_loop:
            predicted = self.imagine(latents[:, 0], actions[:, :-1])
        else:
            predicted = self(latents[:, :-1], actions[:, :-1])
        return prediction_loss(predicted, latents[:, 1:], self.config.stop_gradient)

    def loss(
        self, frames: Tensor, actions: Tensor, games: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss, and terms to log, for frames (B, T, H, W, 3) uint8 and the actions (B, T)
        taken at them. A batch also numbers its `games`, which PRM is not told."""
        loss = self.latent_loss(self.encoder(frames), actions)
        return loss, {"cosine": loss}

    @torch.no_grad()
    @checked(frames=rgb("..."))
    def encode(self, frames: np.ndarray | Tensor) -> Tensor:
        """Latents (..., D) of frames (..., H, W, 3) uint8."""
        return self.encoder(
            checked_frames(frames, self.config.size, 3).to(self.dynamics.embed_state.weight.device)
        )

    @torch.no_grad()
    @checked(frame=rgb("..."), actions=numbers)
    def rollout(
        self, frame: np.ndarray | Tensor, actions: np.ndarray | Tensor, context: int = 1
    ) -> Tensor:
        """The latents (..., T, D) that follow a frame (..., H, W, 3) under actions (..., T).

        With a `context` of K > 1, it takes K frames (..., K, H, W, 3), and the actions
        (..., K - 1 + T) from the first of them on.
        """
        device = self.dynamics.embed_state.weight.device
        frames = checked_frames(frame, self.config.size, 3).to(device)
        frames = frames.unsqueeze(-4) if context == 1 else frames
        steps, count = torch.as_tensor(actions, device=device), self.config.actions
        if frames.shape[-4:-3] != (context,):
            raise WorldloomError(f"with context={context}, rollout needs (..., {context}, H, W, 3)")
        fits = steps.ndim and steps.shape[-1] >= context and steps.shape[:-1] == frames.shape[:-4]
        fits = fits and steps.numel() and not steps.is_floating_point()
        if not fits or steps.min() < 0 or steps.max() >= count:
            raise WorldloomError(
                f"rollout needs, for each frame, a row of whole actions from 0 to {count - 1}"
            )
        rows = steps.long().reshape(-1, steps.shape[-1])
        taken, plans = rows[:, : context - 1], rows[:, None, context - 1 :]
        states = self.foresee(frames.reshape(-1, *frames.shape[-4:]), taken, plans)
        return states.view(*steps.shape[:-1], *states.shape[2:])
