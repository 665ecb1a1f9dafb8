"""From a robot's recorded actions to the command that each step of its video shows."""

from typing import Literal

import numpy as np
from pydantic import NonNegativeInt

from worldloom.cdlam.flow_summary import flow_summary
from worldloom.pipeline.params import Name, Section
from worldloom.pipeline.progress import progress
from worldloom.stats.linear_probe import LinearProbe
from worldloom.store.sequences import SequenceStore

MAX_DELAY = 8  # steps
DELAY_VIDEOS, DELAY_FRAMES = 32, 512  # at most, to measure it on


class ActionsConfig(Section):
    source: Name | None
    kind: Literal["absolute", "relative"]
    delay: NonNegativeInt | Literal["auto"] = 0  # steps from a command to its motion


def delayed(commands: np.ndarray, steps: int) -> np.ndarray:
    """Commands (T, A), so many steps later, or earlier if negative. The gap is filled with 0."""
    padded = np.pad(commands, ((max(steps, 0), max(-steps, 0)), (0, 0)))
    return padded[max(-steps, 0) :][: len(commands)]


def recorded_commands(store: SequenceStore, name: str, kind: str) -> np.ndarray:
    """(T - 1, A): what is commanded from each frame to the next."""
    if kind == "absolute":
        return np.diff(store.sequence(name, "actions")[:], axis=0)
    return store.sequence(name, "action_sums" if store.has(name, "action_sums") else "actions")[:-1]


def best_delay(commands: list[np.ndarray], flows: list[np.ndarray]) -> int:
    """The delay at which episodes' commands (T, A) best explain their flow (T, D), linearly."""
    scale = np.concatenate(commands).std(0) + 1e-8
    targets = np.concatenate(flows)
    errors = []
    for delay in range(MAX_DELAY + 1):
        inputs = np.concatenate([delayed(own, delay) for own in commands]) / scale
        probe = LinearProbe(inputs.shape[1], targets.shape[1])
        probe.add(inputs, targets)
        errors.append(np.square(probe.predict(inputs) - targets).mean())
    return int(np.argmin(errors))


def command_delay(store: SequenceStore, config: ActionsConfig) -> int:
    if config.delay != "auto":
        return config.delay
    names = store.names("train")[:DELAY_VIDEOS]
    flows = [
        flow_summary(store.sequence(name, "frames")[:DELAY_FRAMES])
        for name in progress(names, "measuring the delay", "video")
    ]
    commands = [recorded_commands(store, name, config.kind)[: DELAY_FRAMES - 1] for name in names]
    delay = best_delay(commands, flows)
    print(f"The video follows the commands by {delay} step(s).")
    return delay
