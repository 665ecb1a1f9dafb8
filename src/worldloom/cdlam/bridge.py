"""Stage 3's bridge, from a robot's commands to latent actions."""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from worldloom.cdlam.action_reader import context_width, in_context
from worldloom.cdlam.config import BridgeConfig
from worldloom.nn.normaliser import Normaliser
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section
from worldloom.sources.actions.columns import with_wraps
from worldloom.sources.actions.kinds import Kind, commands_from
from worldloom.store.checkpoints import SavedModel, load_one_of


class RobotConfig(Section):
    """The data that a bridge was fitted to. Older checkpoints have no `kinds` or `cameras`."""

    command_dim: PositiveInt
    delay: NonNegativeInt = 0  # steps from a command to the motion that it was paired with
    kinds: tuple[Kind, ...] = ()  # of the actions' columns
    cameras: tuple[str, ...] = ()


class SavedBridgeConfig(BridgeConfig, RobotConfig):
    latent_dim: PositiveInt
    # Older checkpoints say neither.
    fps: PositiveFloat | None = None
    lam: str | None = None  # the fingerprint of the LAM whose latents it was fitted to


def _network(inputs: int, width: int, outputs: int) -> nn.Sequential:
    hidden = nn.Linear(inputs, width), nn.GELU(), nn.Linear(width, width), nn.GELU()
    return nn.Sequential(*hidden, nn.Linear(width, outputs))


def _checked(values: Tensor | np.ndarray, like: Normaliser, what: str) -> Tensor:
    values = torch.as_tensor(values).to(like.mean)
    if values.shape[-1:] != like.mean.shape:
        raise WorldloomError(
            f"this bridge needs {what} (..., {len(like.mean)}), not {tuple(values.shape)}"
        )
    return values


class FromCommands(SavedModel):
    """A model that reads one robot's commands."""

    commands: Normaliser

    def commands_from(self, actions: Tensor | np.ndarray) -> np.ndarray:
        """The commands (T - 1, A) for actions (T, A) as they were recorded, at the model's rate."""
        rows = _checked(actions, self.commands, "actions").cpu().numpy()
        if rows.ndim != 2 or not len(rows):
            raise WorldloomError(f"commands_from needs actions (T, A), not {rows.shape}")
        if not self.config.kinds:
            raise WorldloomError(
                "this bridge is too old to know its actions' kinds: train it again"
            )
        return commands_from(rows, with_wraps(self.config.kinds, rows))


class Bridge(FromCommands):
    model_name = "bridge"
    config_type = SavedBridgeConfig

    def __init__(self, config: SavedBridgeConfig) -> None:
        super().__init__()
        self.config: SavedBridgeConfig = config
        self.commands = Normaliser(config.command_dim)
        self.latents = Normaliser(config.latent_dim)
        self.to_latent = _network(config.command_dim, config.width, config.latent_dim)
        self.read_out = _network(config.latent_dim, config.width, config.command_dim)
        if config.context is not None:
            inputs = context_width(config.latent_dim, config.context) + 1
            self.reader = nn.Buffer(torch.zeros(inputs, config.command_dim))

    def forward(self, commands: Tensor | np.ndarray) -> Tensor:
        """Commands (..., A), each for a step from one frame to the next, to latents (..., Z)."""
        commands = _checked(commands, self.commands, "commands")
        return self.latents.restore(self.to_latent(self.commands(commands)).float())

    @torch.no_grad()
    def estimate(self, latents: Tensor | np.ndarray) -> Tensor:
        """The commands (T, A) that one video's latents (T, Z) show."""
        latents = _checked(latents, self.latents, "latents")
        if self.config.context is None or not len(latents):
            return self.commands.restore(self.read_out(self.latents(latents)).float())
        if latents.ndim != 2:
            raise WorldloomError(f"estimate needs latents (T, Z), not {tuple(latents.shape)}")
        inputs = torch.from_numpy(in_context(latents.cpu().numpy(), self.config.context))
        return (inputs.to(self.reader) @ self.reader).float()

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
        return (_checked(commands, self.commands, "commands") / self.commands.std) @ self.weights


def bridge_folder(path: Path) -> Path:
    """The recipe keeps a bridge under `model`, beside its scores. A user may name either."""
    return path / "model" if (path / "model").is_dir() else path


def load_bridge(path: Path) -> Bridge | TrueCommands:
    bridge: Bridge | TrueCommands = load_one_of(path, Bridge, TrueCommands)
    return bridge
