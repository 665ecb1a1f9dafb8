"""The recurrent state-space model of PlaNet and Dreamer, one for each game."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.distributions import Normal, kl_divergence

from worldloom.baselines.rssm.config import RssmConfig
from worldloom.data.store.checkpoints import SavedModel
from worldloom.prm.decoder import PixelDecoder
from worldloom.prm.encoder import ImageEncoder
from worldloom.training.layers import mlp
from worldloom.training.whole_batch import gathered, normal

MIN_STD = 0.1
DIFFERENCE_GAIN = 8  # so that a sprite of a few pixels stands out from the start


def _normal(outputs: Tensor) -> Normal:
    mean, spread = outputs.float().chunk(2, -1)
    return Normal(mean, F.softplus(spread) + MIN_STD, validate_args=False)


class PlainEncoder(nn.Sequential):
    """From a frame's difference from the game's mean frame (B, T, H, W, 3), to (B, T, width)."""

    def __init__(self, channels: int, size: tuple[int, int], width: int) -> None:
        features = nn.Sequential(
            nn.Conv2d(3, channels, 4, 4), nn.ReLU(inplace=True),
            nn.Conv2d(channels, channels, 4, 2, 2), nn.ReLU(inplace=True),
            nn.Conv2d(channels, 2 * channels, 4, 2, 2), nn.ReLU(inplace=True), nn.Flatten(),
        )  # fmt: skip
        count = features(torch.zeros(1, 3, *size)).shape[1]
        super().__init__(features, nn.Linear(count, width), nn.LayerNorm(width))

    def forward(self, differences: Tensor) -> Tensor:
        pixels = DIFFERENCE_GAIN * differences.flatten(0, 1).permute(0, 3, 1, 2)
        return super().forward(pixels).float().unflatten(0, differences.shape[:2])


class Rssm(nn.Module):
    """A state is the deterministic part, then the stochastic. Outside training that is its mean."""

    background: Tensor

    def __init__(self, config: RssmConfig) -> None:
        super().__init__()
        self.config = config
        width = config.deterministic_dim
        noise = config.stochastic_dim
        self.register_buffer("background", torch.zeros(*config.size, 3))
        self.encoder = (
            PlainEncoder(config.channels, config.size, width)
            if config.plain_encoder
            else ImageEncoder(config.encoder, config.size, width)
        )
        self.embed_action = nn.Embedding(config.actions, width)
        self.embed_state = nn.Linear(noise, width)
        self.cell = nn.GRUCell(width, width)
        self.prior = mlp(width, width, 2 * noise)
        self.posterior = mlp(2 * width, width, 2 * noise)
        self.pixel_decoder = PixelDecoder(width + noise, config.channels, config.size)

    def _advance(self, state: Tensor, action: Tensor) -> Tensor:
        memory, stochastic = state.split(
            [self.config.deterministic_dim, self.config.stochastic_dim], 1
        )
        return self.cell(F.elu(self.embed_state(stochastic) + self.embed_action(action)), memory)

    def _filter(self, frames: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """States (B, T, D), and the outputs that define each one's posterior."""
        seen = self.encoder(frames / 255 - self.background if self.config.plain_encoder else frames)
        states = list[Tensor]()
        beliefs = []
        with torch.autocast(frames.device.type, enabled=False):
            for step, embedding in enumerate(seen.unbind(1)):
                memory = self._advance(states[-1], actions[:, step - 1]) if step else 0 * embedding
                beliefs.append(self.posterior(torch.cat([memory, embedding], 1)))
                belief = _normal(beliefs[-1])
                sample = belief.mean
                if self.training:
                    sample = sample + belief.stddev * normal(sample.shape, sample.device)
                states.append(torch.cat([memory, sample], 1))
        return torch.stack(states, 1), torch.stack(beliefs, 1)

    def observe(self, frames: Tensor, actions: Tensor) -> Tensor:
        return self._filter(frames, actions)[0]

    def forward(self, states: Tensor, actions: Tensor) -> Tensor:
        """The prior's state (B, T, D) after each of the states (B, T, D) and actions (B, T)."""
        with torch.autocast(states.device.type, enabled=False):
            memory = self._advance(states.flatten(0, 1), actions.flatten())
            return torch.cat([memory, _normal(self.prior(memory)).mean], 1).view_as(states)

    def imagine(self, first: Tensor, actions: Tensor) -> Tensor:
        states = [first[:, None]]
        for action in actions.split(1, 1):
            states.append(self(states[-1], action))
        return torch.cat(states[1:], 1)

    def next_states(self, frames: Tensor, actions: Tensor) -> Tensor:
        return self(self.observe(frames, actions), actions)

    def foresee(self, frames: Tensor, taken: Tensor, plans: Tensor) -> Tensor:
        first = self.observe(frames, taken)[:, -1].repeat_interleave(plans.shape[1], 0)
        return self.imagine(first, plans.flatten(0, 1)).unflatten(0, plans.shape[:2])

    def comparable(self, states: Tensor) -> Tensor:
        return states

    def loss(
        self, frames: Tensor, actions: Tensor, games: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """A frame's summed squared error over two, plus the balanced KL above its free nats."""
        states, posterior = self._filter(frames, actions)
        prior = self.prior(states[..., : self.config.deterministic_dim])

        def kl(first: Tensor, second: Tensor) -> Tensor:
            by_row = kl_divergence(_normal(first), _normal(second)).sum(-1).mean(1)
            return gathered(by_row).mean().clamp(min=self.config.free_nats)

        errors = (
            self.background + self.pixel_decoder(states.flatten(0, 1)) - frames.flatten(0, 1) / 255
        )
        balance = self.config.kl_balance
        terms = {
            "reconstruction": errors.square().sum((1, 2, 3)).mean() / 2,
            "kl": balance * kl(posterior.detach(), prior)
            + (1 - balance) * kl(posterior, prior.detach()),
        }
        return terms["reconstruction"] + self.config.kl_weight * terms["kl"], terms


class RssmPerGame(SavedModel):
    model_name = "rssm"
    config_type = RssmConfig

    def __init__(self, config: RssmConfig) -> None:
        super().__init__()
        self.config: RssmConfig = config
        self.models = nn.ModuleList(Rssm(config) for _ in config.games)

    def for_game(self, game: str) -> Rssm | None:
        found = self.models[self.config.games.index(game)] if game in self.config.games else None
        return found if isinstance(found, Rssm) else None
