"""The ceiling of `cdlam`: a world model that is given the robot's commands in place of latents."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from worldloom.cdlam.bridge import Bridge, FromCommands, RobotConfig
from worldloom.data.store.checkpoints import load_one_of
from worldloom.training.layers import Normaliser


class TrueCommandsConfig(RobotConfig):
    latent_dim: PositiveInt  # one more, if it ends in grasps and releases


class TrueCommands(FromCommands):
    """The ceiling's bridge. It only scales the commands, so that nothing of them is lost."""

    model_name = "true_commands"
    config_type = TrueCommandsConfig

    def __init__(self, config: TrueCommandsConfig) -> None:
        super().__init__()
        self.config: TrueCommandsConfig = config
        self.commands = Normaliser(config.command_dim)
        self.weights = nn.Buffer(torch.eye(config.command_dim, config.latent_dim))

    def forward(self, commands: Tensor | np.ndarray) -> Tensor:
        return (torch.as_tensor(commands).to(self.weights) / self.commands.std) @ self.weights


def fit_true_commands(
    commands: np.ndarray, grips: np.ndarray | None, robot: Mapping[str, Any]
) -> TrueCommands:
    """To commands (n, A). Where latents end in grasps and releases, those are the `grips` (n,),
    and are found as a linear map of the commands. `robot` has the rest of its config."""
    width = commands.shape[1]
    bridge = TrueCommands(
        TrueCommandsConfig(command_dim=width, latent_dim=width + (grips is not None), **robot)
    )
    bridge.commands.fit([commands])
    if grips is not None:
        weights, *_ = np.linalg.lstsq(commands / bridge.commands.std.numpy(), grips)
        bridge.weights[:, -1] = torch.from_numpy(weights)
    return bridge


def load_bridge(path: Path) -> Bridge | TrueCommands:
    bridge: Bridge | TrueCommands = load_one_of(path, Bridge, TrueCommands)
    return bridge
