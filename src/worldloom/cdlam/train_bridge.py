"""Fitting the bridge, and measuring its fit on test videos."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from worldloom.cdlam.bridge import (
    Bridge,
    SavedBridgeConfig,
    explained_shares,
    fit_reader,
    mean_share,
)
from worldloom.cdlam.config import BridgeTraining
from worldloom.cdlam.training import require_rate
from worldloom.data.store.sequences import Joined, spread_steps
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.fine_tuning import start_from
from worldloom.training.init import Checkpoint
from worldloom.training.loop import Run
from worldloom.training.sampling import Rows


def _steps(data: Joined, name: str, count: int, by_motion: float) -> list[int]:
    """`count` steps of a video, spread evenly over its time or, for a share, over its motion."""
    moving = round(by_motion * count)
    steps = spread_steps(len(data.sequence(name, "commands")), count - moving).tolist()
    if moving:
        total = np.cumsum(data.sequence(name, "motion")[:-1] + 1e-9)
        steps += np.searchsorted(total, total[-1] * (np.arange(moving) + 0.5) / moving).tolist()
    return steps


def bridge_pairs(data: Joined, split: str, config: BridgeTraining) -> list[np.ndarray]:
    """Commands and latents of some steps of each video, then its last row: a still pair."""
    rows = {
        name: [*_steps(data, name, config.pairs_per_video, config.train.by_motion), -1]
        for name in data.having("commands", split)
    }
    return [
        np.concatenate([data.sequence(name, key)[:][own] for name, own in rows.items()])
        for key in ("commands", "latents")
    ]


def _each(data: Joined, split: str, key: str) -> Iterator[np.ndarray]:
    """Every step of each of the robot's videos."""
    return (rows[:-1] for rows in data.read_many(data.having("commands", split), key))


def about_robot(data: Joined) -> dict[str, Any]:
    """What a bridge keeps of the gathered videos."""
    details = data.stores[0].details
    return {
        "delay": details.get("delay", 0),
        "kinds": details.get("kinds", ()),
        "cameras": details.get("cameras", {}).get(details.get("robot"), ()),
    }


def _require_fit(init: Checkpoint, config: SavedBridgeConfig, steps: int) -> None:
    """Training may take a bridge to another LAM's latents, but not to another robot's commands."""
    stored = init.stored.config
    require_rate(init, config.fps)
    if stored.get("kinds") and tuple(stored["kinds"]) != config.kinds:
        misfit = init.misfit("the kind of each action", config.kinds, stored["kinds"])
        raise WorldloomError(f"{misfit}. Set cdlam.actions as it was then.")
    if not steps and stored.get("lam") not in (None, config.lam):
        raise WorldloomError(
            f"{init.path}: was fitted to another LAM than this arm's. Give the bridge's training "
            "some steps, or give the arm that LAM as `lam: {train: {init: PATH, steps: 0}}`."
        )


def train_bridge(data: Joined, config: BridgeTraining, run: Run) -> Bridge:
    """Fit to the `commands` and `latents` of the training videos that have both."""
    training, validation = (bridge_pairs(data, split, config) for split in ("train", "validation"))
    torch.manual_seed(run.seed)
    bridge = Bridge(
        SavedBridgeConfig(
            **config.model.model_dump(),
            command_dim=training[0].shape[1],
            latent_dim=training[1].shape[1],
            fps=data.stores[0].details.get("fps"),
            lam=data.stores[-1].details.get("lam"),
            **about_robot(data),
        )
    )
    if config.train.init:
        _require_fit(config.train.init, bridge.config, config.train.steps)
    if not start_from(config.train, bridge):
        bridge.commands.fit(training[:1])
        bridge.latents.fit(training[1:])
    run.train(bridge, (Rows(training), Rows(validation)), config.train)
    if config.model.context is not None and config.train.steps:
        episodes = zip(
            _each(data, "train", "latents"), _each(data, "train", "commands"), strict=True
        )
        bridge.reader.copy_(torch.from_numpy(fit_reader(episodes, config.model.context)))
    return bridge


@torch.no_grad()
def explained_variance(bridge: Bridge, data: Joined) -> dict[str, np.ndarray]:
    """Each test video's R² for the bridge (`bridge_r2`), and for the commands that it estimates:
    `read_out_r2`, and `action_<i>_r2` for each that varies."""
    forward, backward = (
        explained_shares(
            (guess(rows).numpy() for rows in _each(data, "test", given)),
            _each(data, "test", wanted),
        )
        for guess, given, wanted in (
            (bridge.forward, "commands", "latents"),
            (bridge.estimate, "latents", "commands"),
        )
    )
    by_action = {f"action_{i}_r2": r2 for i, r2 in enumerate(backward.T) if np.isfinite(r2[0])}
    return {"bridge_r2": mean_share(forward), "read_out_r2": mean_share(backward), **by_action}
