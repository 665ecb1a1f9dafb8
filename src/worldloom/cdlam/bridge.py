"""Stage 3's bridge, from a robot's commands to latent actions."""

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from worldloom.cdlam.config import BridgeConfig
from worldloom.nn.normaliser import Normaliser
from worldloom.pipeline.errors import WorldloomError
from worldloom.store.checkpoints import SavedModel


class SavedBridgeConfig(BridgeConfig):
    command_dim: PositiveInt
    latent_dim: PositiveInt


def _network(inputs: int, width: int, outputs: int) -> nn.Sequential:
    hidden = nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width), nn.GELU()
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


class Bridge(SavedModel):
    model_name = "bridge"
    config_type = SavedBridgeConfig

    def __init__(self, config: SavedBridgeConfig) -> None:
        super().__init__()
        self.config: SavedBridgeConfig = config
        self.commands = Normaliser(config.command_dim)
        self.latents = Normaliser(config.latent_dim)
        self.to_latent = _network(config.command_dim, config.width, config.latent_dim)
        self.read_out = _network(config.latent_dim, config.width, config.command_dim)

    def forward(self, commands: Tensor | np.ndarray) -> Tensor:
        """Commands (..., A), each the change from one frame to the next, to latents (..., Z)."""
        commands = torch.as_tensor(commands).to(self.commands.mean)
        if commands.shape[-1:] != (self.config.command_dim,):
            raise WorldloomError(
                f"this bridge needs commands (..., {self.config.command_dim}), not "
                f"{tuple(commands.shape)}"
            )
        return self.latents.restore(self.to_latent(self.commands(commands)).float())

    def loss(self, commands: Tensor, latents: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """MSE(g(u), z) + cycle MSE(h(g(u)), u) + read-out MSE(h(z), u), all standardised."""
        commands = self.commands(commands)
        latents = self.latents(latents)
        predicted = self.to_latent(commands)
        terms = {
            "latent": F.mse_loss(predicted.float(), latents),
            "cycle": F.mse_loss(self.read_out(predicted).float(), commands),
            "read_out": F.mse_loss(self.read_out(latents).float(), commands),
        }
        extra = (
            self.config.cycle_weight * terms["cycle"]
            + self.config.read_out_weight * terms["read_out"]
        )
        return terms["latent"] + extra, terms
