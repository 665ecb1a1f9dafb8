"""Fitting the bridge, and measuring its fit on test videos."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from worldloom.cdlam.bridge import Bridge, SavedBridgeConfig
from worldloom.cdlam.config import BridgeTraining
from worldloom.store.sequences import Joined
from worldloom.training.loop import Run
from worldloom.training.sampling import Rows


def _pairs(data: Joined, names: list[str], count: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each video's `count` evenly spread steps, then its last row: a still pair, no command."""
    for commands, latents in zip(
        data.read_many(names, "commands"), data.read_many(names, "latents"), strict=True
    ):
        rows = [*np.unique(np.linspace(0, len(commands) - 2, count).astype(int)), -1]
        yield commands[rows], latents[rows]


def train_bridge(data: Joined, config: BridgeTraining, run: Run) -> Bridge:
    """Fit to the `commands` and `latents` of the training videos that have both."""
    training, validation = (
        [
            np.concatenate(part)
            for part in zip(
                *_pairs(data, data.having("commands", split), config.pairs_per_video), strict=True
            )
        ]
        for split in ("train", "validation")
    )

    torch.manual_seed(run.seed)
    command_dim, latent_dim = (part.shape[1] for part in training)
    bridge = Bridge(
        SavedBridgeConfig(
            **config.model.model_dump(), command_dim=command_dim, latent_dim=latent_dim
        )
    )
    bridge.commands.fit(training[:1])
    bridge.latents.fit(training[1:])
    run.train(bridge, (Rows(training), Rows(validation)), config.train)
    return bridge


@torch.no_grad()
def explained_variance(bridge: Bridge, data: Joined) -> dict[str, np.ndarray]:
    """Each test video's R² for the bridge (`bridge_r2`) and for its read-out (`read_out_r2`).

    Errors are shares of the test videos' variance, averaged over the dimensions that vary.
    """
    names = data.having("commands", "test")
    scores = {}
    guesses: dict[str, tuple[str, str, Callable]] = {
        "bridge_r2": ("commands", "latents", bridge),
        "read_out_r2": (
            "latents",
            "commands",
            lambda z: bridge.commands.restore(bridge.read_out(bridge.latents(z))),
        ),
    }
    for key, (given, wanted, guess) in guesses.items():
        errors, moments = [], []
        for inputs, targets in zip(
            data.read_many(names, given), data.read_many(names, wanted), strict=True
        ):
            inputs = inputs[:-1]
            targets = targets[:-1].astype(float)
            errors.append(np.square(guess(torch.from_numpy(inputs)).numpy() - targets).mean(0))
            moments.append([targets.mean(0), np.square(targets).mean(0)])
        mean, square = np.mean(moments, 0)
        varies = (variance := square - mean**2) > 1e-10
        scores[key] = 1 - (np.array(errors)[:, varies] / variance[varies]).mean(1)
    return scores
