"""Stable PRM: the paper's model, with our remedies against the collapse of its latents.

    L = PRM's loss + variance_weight · variance + covariance_weight · covariance
                   + inverse_weight · cross-entropy of the action, read from two latents

Its encoder finds keypoints, and its transformer predicts the change of the state.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.extensions.stable_prm.config import StablePrmConfig
from worldloom.prm.encoder import ResNet, centred_pixels, group_norm
from worldloom.prm.model import Cache, Dynamics, Prm
from worldloom.training.layers import mlp
from worldloom.training.whole_batch import gathered, uniform

KEYPOINT_GAIN = 4  # so that positions are strong from the start, beside the other features
SHARPNESS = 2  # of a keypoint's map, without the ResNet


def vicreg_terms(latents: Tensor, games: Tensor, min_std: float) -> tuple[Tensor, Tensor]:
    """VICReg's two terms for latents (B, T, D), taken within each of the `games` (B,).

    Over all games together, a latent that only names the game would satisfy them. Returns the mean
    of max(0, min_std - std), and the mean squared correlation of two dimensions.
    """
    same = (games[:, None] == games).float()
    shares = same / same.sum(1, keepdim=True)
    centred = latents - (shares @ latents.mean(1))[:, None]
    std = (shares @ centred.square().mean(1) + 1e-6).sqrt()
    once_a_game = shares.diagonal() / shares.diagonal().sum()
    units = F.normalize(centred.flatten(0, 1), dim=0)
    dim = latents.shape[2]
    apart = 1 - torch.eye(dim, device=latents.device)
    correlations = ((units.T @ units).square() * apart).sum() / (dim * (dim - 1))
    return once_a_game @ F.relu(min_std - std).mean(1), correlations


def scaled_changes(latents: Tensor, games: Tensor) -> Tensor:
    """Each step's change (B, T - 1, D), over that dimension's RMS change in its game.

    A sprite moves a pixel or two in a step, which would otherwise be too faint to learn from.
    """
    changes = latents.diff(dim=1)
    with torch.autocast(latents.device.type, enabled=False):
        same = (games[:, None] == games).float()
        squares = same / same.sum(1, keepdim=True) @ changes.square().mean(1)
    return changes * (squares[:, None] + 1e-6).rsqrt()


def soft_argmax(heat: Tensor) -> Tensor:
    """The mean y and x (B, 2 C), in -1..1, under a softmax over each map of (B, C, H, W)."""
    axes = (torch.linspace(-1, 1, side, device=heat.device) for side in heat.shape[2:])
    return (heat.flatten(2).softmax(2) @ torch.cartesian_prod(*axes)).flatten(1)


class KeypointEncoder(nn.Module):
    """Projects the positions of keypoints, and the mean of the features that they are found in.

    With no deep path beside them, the inverse loss makes them track what the actions move.
    """

    def __init__(self, config: StablePrmConfig) -> None:
        super().__init__()
        width, stride = config.encoder.channels[0], config.encoder.stem_stride
        self.features = nn.Sequential(
            nn.Conv2d(3, width, stride, stride), nn.ReLU(inplace=True),
            nn.Conv2d(width, width, 3, 1, 1), group_norm(width), nn.ReLU(inplace=True),
        )  # fmt: skip
        self.heat = nn.Conv2d(width, config.remedies.keypoints, 1)
        self.project = nn.Linear(2 * config.remedies.keypoints + width, config.latent_dim)

    def forward(self, frames: Tensor) -> Tensor:
        features = self.features(centred_pixels(frames))
        heat = self.heat(features)
        with torch.autocast(frames.device.type, enabled=False):
            points = KEYPOINT_GAIN * soft_argmax(SHARPNESS * heat.float())
            latents = self.project(torch.cat([points, features.float().mean((2, 3))], 1)).tanh()
        return latents.view(*frames.shape[:-3], -1)


class ResNetWithKeypoints(ResNet):
    """PRM's encoder, which also projects the positions of keypoints in its first stage."""

    def __init__(self, config: StablePrmConfig) -> None:
        super().__init__(config.encoder, config.size)
        keypoints = config.remedies.keypoints
        self.heat = nn.Conv2d(config.encoder.channels[1], keypoints, 1)
        self.project = nn.Linear(self.width + 2 * keypoints, config.latent_dim)

    def forward(self, frames: Tensor) -> Tensor:
        early, late = self.features(frames)
        with torch.autocast(frames.device.type, enabled=False):
            points = KEYPOINT_GAIN * soft_argmax(KEYPOINT_GAIN * self.heat(early.float()))
            latents = self.project(torch.cat([late.float(), points], 1)).tanh()
        return latents.view(*frames.shape[:-3], -1)


class StablePrm(Prm):
    model_name = "prm_stable"
    config_type = StablePrmConfig
    config: StablePrmConfig

    def __init__(self, config: StablePrmConfig) -> None:
        remedies = config.remedies
        encoder = ResNetWithKeypoints if remedies.resnet else KeypointEncoder
        super().__init__(config, encoder(config) if remedies.keypoints else None)
        widths = 2 * config.latent_dim, config.transformer.width, config.actions
        self.inverse = mlp(*widths) if remedies.inverse_weight else None
        self.restart_dynamics()

    def restart_dynamics(self) -> None:
        """A new transformer. A residual one starts by copying."""
        self.dynamics = Dynamics(self.config)
        if self.config.remedies.residual:
            for weight in self.dynamics.head[-1].parameters():
                nn.init.zeros_(weight)

    def direction(self, states: Tensor, actions: Tensor, cache: Cache | None) -> Tensor:
        output = super().direction(states, actions, cache)
        return states + output if self.config.remedies.residual else output

    def forward(self, states: Tensor, actions: Tensor, cache: Cache | None = None) -> Tensor:
        predict = self.direction if self.config.predicts_length else super().forward
        return predict(states, actions, cache)

    def comparable(self, states: Tensor) -> Tensor:
        return states if self.config.predicts_length else super().comparable(states)

    def loss(
        self, frames: Tensor, actions: Tensor, games: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """As PRM's, with each sequence's game (B,). By default all are of one game."""
        remedies = self.config.remedies
        games = actions.new_zeros(len(actions)) if games is None else games
        latents = self.encoder(frames)
        terms = {"cosine": self.latent_loss(latents, actions)}
        # The remedies take statistics of each game, so they need the whole batch.
        latents, actions, games = map(gathered, (latents, actions, games))
        with torch.autocast(frames.device.type, enabled=False):
            terms["variance"], terms["covariance"] = vicreg_terms(latents, games, remedies.min_std)
        loss = (
            terms["cosine"]
            + remedies.variance_weight * terms["variance"]
            + remedies.covariance_weight * terms["covariance"]
        )
        if self.inverse:
            changes = scaled_changes(latents, games)
            logits = self.inverse(torch.cat([latents[:, :-1], changes], 2)).float()
            terms["inverse"] = F.cross_entropy(logits.flatten(0, 1), actions[:, :-1].flatten())
            loss = loss + remedies.inverse_weight * terms["inverse"]
        return loss, terms


class RefitObjective(nn.Module):
    """Trains a PRM's transformer on its own open-loop predictions, against frozen latents.

    L = Σ w[n] e(x̂[n], x[n]) / Σ w[n], with w[n] = 1 / √n at the nth step ahead.

    e is 1 - cos, or the mean absolute error if the model predicts lengths. That gives the median
    of what may happen, which is a real position more often than the mean is.
    """

    def __init__(self, prm: StablePrm, context: int = 1) -> None:
        super().__init__()
        self.prm = prm
        self.context = context

    def loss(
        self, latents: Tensor, actions: Tensor, games: Tensor | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """For latents (B, T, D), and the actions (B, T) taken at them.

        In training, a rollout starts from 1 to `context` true latents.
        """
        given = latents.new_full((len(latents), 1), self.context)
        given = (given * uniform(given.shape, given.device)).floor() + 1 if self.training else given
        states, cache = [latents[:, :1]], Cache()
        for step in range(latents.shape[1] - 1):
            state = torch.where((step < given)[..., None], latents[:, step, None], states[-1])
            states.append(self.prm(state, actions[:, step, None], cache))
        predicted, true = torch.cat(states[1:], 1), latents[:, 1:]
        if self.prm.config.predicts_length:
            errors = (predicted - true).abs().mean(2)
        else:
            errors = 1 - F.cosine_similarity(predicted, true, dim=-1)
        # Early steps count for more: late ones are mostly noise that no model could foresee.
        ahead = torch.arange(2, latents.shape[1] + 1, device=errors.device) - given
        weights = ahead.clamp(min=1).rsqrt()
        loss = ((errors * weights).sum(1) / weights.sum(1)).mean()
        return loss, {"first_step": errors[:, 0].mean(), "last_step": errors[:, -1].mean()}
