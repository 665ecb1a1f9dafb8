"""Scripted policies of differing skill, on one task: carry the held block to the bowl."""

from dataclasses import dataclass

import numpy as np

from worldloom.worlds.tabletop.dataset import COMMAND_DIM, random_colours
from worldloom.worlds.tabletop.rendering import Nuisance, render
from worldloom.worlds.tabletop.skills import Script

SKILLS = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
# At no skill: the spread of the aim, in frame widths, and the chance of letting go on the way.
AIM_ERROR, FUMBLE_CHANCE = 0.15, 0.5


@dataclass(frozen=True)
class Scene:
    """The first `frame`; in frame widths, the `block` and the `bowl` (2,); and for each of SKILLS,
    the robot's `commands` (P, T, 4) and the block's `distances` (P,) from the bowl at the end."""

    frame: np.ndarray
    block: np.ndarray
    bowl: np.ndarray
    commands: np.ndarray
    distances: np.ndarray


def _attempt(
    script: Script, skill: float, frames: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The commands (frames, 4), and where the block ends."""
    aim = script.poses["bowl"][:2] + (1 - skill) * AIM_ERROR * rng.standard_normal(2)
    commands = np.zeros((frames, COMMAND_DIM), np.float32)
    commands[:, :2] = (aim.clip(0.15, 0.85) - script.hand[:2]) / frames
    held = frames
    if rng.random() < (1 - skill) * FUMBLE_CHANCE:
        held = int(rng.integers(1, frames))
        commands[max(0, held - 2) : held, 3] = -1 / min(2, held)
    return commands, script.poses["block"][:2] + commands[:held, :2].sum(0)


def stage_scene(nuisance: Nuisance, size: int, frames: int, rng: np.random.Generator) -> Scene:
    script = Script(rng)
    script.take("block")
    # A first frame has no shake to speak of, and without it the block is where the script says.
    steady = nuisance.model_copy(update={"shake": 0.0, "follow": 0.0})
    first = render(script.steps[-1:], "robot", random_colours(rng)[1], steady, size, rng).frames[0]
    commands, ends = map(
        np.stack, zip(*(_attempt(script, skill, frames, rng) for skill in SKILLS), strict=True)
    )
    block, bowl = script.poses["block"][:2], script.poses["bowl"][:2]
    return Scene(first, block, bowl, commands, np.linalg.norm(ends - bowl, axis=1))
