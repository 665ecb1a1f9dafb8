"""Collecting play in any task: smooth and random, or by the user's policy."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.spaces import Box, flatten

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.plugins import OwnClass
from worldloom.pipeline.progress import progress
from worldloom.planning.replayed_env import ReplayedEnv
from worldloom.store.controls import Controls
from worldloom.worlds.play import PlayConfig, write_play

POLICY = (
    "A policy is made as Name(), once an episode, and called on an observation to give an action."
)
OVERSHOOT = 1.25  # so that a bound, where good plans often lie, is tried too
SMOOTHING = 0.3  # the share of the last action that is kept
MIN_FRAMES = 16  # of an episode that ends by itself
TRIES = 20  # seeds for one episode


def random_actions(controls: Controls, hold: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Each aim is kept for about `hold` steps."""
    low, high = controls.span
    share = np.zeros(controls.action_dim)
    while True:
        aim = rng.uniform(-OVERSHOOT, OVERSHOOT, controls.action_dim)
        for _ in range(rng.integers(1, 2 * hold)):
            share = (SMOOTHING * share + (1 - SMOOTHING) * aim).clip(-1, 1)
            action = aim == aim.max() if controls.discrete else low + (high - low) * (share + 1) / 2
            yield action.astype(np.float32)


def _policy_actions(env: ReplayedEnv, name: str, seed: int) -> Iterator[np.ndarray]:
    random.seed(seed)
    np.random.seed(seed)
    own = OwnClass.named(name, POLICY)
    policy = own.make({}, {})
    space = env.own.action_space
    while True:
        with own.trying("its call"):
            action: Any = policy(getattr(env.own, "observation", env.state()))
            action = np.asarray(action).reshape(space.shape)
            is_box = isinstance(space, Box)
            if not (np.isfinite(action).all() if is_box else action.item() in space):
                raise own.refusal(f"gives {action}, which is not an action of {space}")
        yield np.array(action.ravel() if is_box else flatten(space, action), np.float32)


def _episode(
    env: ReplayedEnv, actions: Iterator[np.ndarray], config: PlayConfig
) -> list[np.ndarray]:
    """Frames, states and the actions as they were taken, up to the frame after which it ends."""
    rows: list[tuple[np.ndarray, np.ndarray, list[np.ndarray]]] = []
    while len(rows) < config.frames and not env.ended:
        rows.append((env.render(), env.state(), block := []))
        for _ in range(config.steps_per_frame):
            block.append(env.as_taken(next(actions)))
            env.step(block[-1])
    return [np.array(part) for part in zip(*rows, strict=True)]


def collect_play(
    env: ReplayedEnv, controls: Controls, folder: Path, config: PlayConfig, seed: int
) -> None:
    """Each video is named by its seed. One that ends too soon is played again with another."""
    rng = np.random.default_rng(seed)
    seeds = iter(rng.choice(2**31, config.episodes * TRIES, replace=False).tolist())
    least = min(MIN_FRAMES, config.frames)
    for _ in progress(range(config.episodes), "playing", "episode"):
        for own in (next(seeds) for _ in range(TRIES)):
            env.reset(own)
            actions = random_actions(controls, config.hold, np.random.default_rng(own))
            if config.policy:
                actions = _policy_actions(env, config.policy, own)
            frames, states, taken = _episode(env, actions, config)
            if len(frames) >= least:
                break
        else:
            raise WorldloomError(
                f"plan.task ended before {least} frames in {TRIES} episodes running. Lower "
                "plan.world.steps_per_frame, raise any time limit of its own in plan.options, or "
                "give a plan.world.policy that lasts longer."
            )
        write_play(folder / f"play/{own}.mp4", config, frames, states, taken)
