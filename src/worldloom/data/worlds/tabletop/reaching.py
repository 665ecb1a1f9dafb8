"""A task for the tabletop's robot: bring the hand to where a goal frame shows it."""

from dataclasses import replace

import numpy as np

from worldloom.data.worlds.tabletop.dataset import random_colours
from worldloom.data.worlds.tabletop.rendering import Nuisance, render
from worldloom.data.worlds.tabletop.skills import LOOSE, Script

REACHED = 0.035  # frame widths, which is within the side of a block
LEAST_WAY = 0.15
MAX_STEP = 0.06  # a frame, which is about the fastest of the scripted skills
LIMITS = np.array([[0.1, 0.1, -0.4, 0], [0.9, 0.8, 0.4, 1]])  # of x, y, angle and grip: in view


class Reach:
    """A new scene. The `goal` frame shows the open hand at one of the things on the table."""

    def __init__(self, nuisance: Nuisance, size: int, rng: np.random.Generator) -> None:
        script = Script(rng)
        self.nuisance, self.size, self.state = nuisance, size, script.steps[0]
        self.colours, self.look = random_colours(rng)[1], int(rng.integers(2**32))
        places = np.array([script.poses[name][:2] for name in rng.permutation(LOOSE)])
        self.target = places[
            (np.linalg.norm(places - script.hand[:2], axis=1) > LEAST_WAY).argmax()
        ]
        self.goal = self._filmed(np.r_[self.target, script.hand[2:]])

    def _filmed(self, hand: np.ndarray) -> np.ndarray:
        steps, rng = [replace(self.state, hand=hand)], np.random.default_rng(self.look)
        return render(steps, "robot", self.colours, self.nuisance, self.size, rng).frames[0]

    def frame(self) -> np.ndarray:
        return self._filmed(self.state.hand)

    def step(self, command: np.ndarray) -> None:
        """A command (4,) is a change of the hand. Its move is cut to the robot's speed."""
        move = command[:2] * min(1, MAX_STEP / (np.linalg.norm(command[:2]) + 1e-9))
        hand = (self.state.hand + np.r_[move, command[2:]]).clip(*LIMITS)
        self.state = replace(self.state, hand=hand)

    def distance(self) -> float:
        return float(np.linalg.norm(self.state.hand[:2] - self.target))
