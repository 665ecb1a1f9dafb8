"""gym-pusht, with exact states and relative actions."""

import os

import cv2
import numpy as np

from worldloom.store.pusht import ANGLE, ARENA, BLOCK, PUSHER, VELOCITY

os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
from gym_pusht.envs import PushTEnv


class Simulator(PushTEnv):
    def __init__(self, size: tuple[int, int] = (96, 96)) -> None:
        super().__init__(observation_height=size[0], observation_width=size[1])
        self._setup()

    def _get_coverage(self) -> float:
        """The environment's own task is not ours, and scoring it takes most of a step."""
        return 0.0

    def state(self) -> np.ndarray:
        return np.array([*self.get_obs(), *self.agent.velocity])

    def place(self, state: np.ndarray) -> None:
        # The angle first: setting it turns the block about its centre of gravity, not its origin.
        self.block.angle = float(state[ANGLE])
        self.block.position = state[BLOCK].tolist()
        self.agent.position = state[PUSHER].tolist()
        self.agent.velocity = state[VELOCITY].tolist()
        for body in (self.block, self.agent):
            self.space.reindex_shapes_for_body(body)

    def restore(self, state: np.ndarray) -> None:
        """Start afresh from exactly this state."""
        self._setup()
        self.place(state)

    def push(self, action: np.ndarray) -> bool:
        """Step, and say whether they touch. The target may be outside the arena, as recorded ones
        can be: kept inside, it would never bring the pusher to their goals."""
        self.step(np.array(self.agent.position) + action)
        gap = min(shape.point_query(self.agent.position).distance for shape in self.block.shapes)
        return bool(gap < next(iter(self.agent.shapes)).radius + 1)

    def frame(self) -> np.ndarray:
        """The environment's pixel observation, without the copies that make its own way slow."""
        screen = self._draw()
        pixels = np.frombuffer(screen.get_buffer(), np.uint8).reshape(ARENA, ARENA, 4)
        small = cv2.resize(pixels, (self.observation_width, self.observation_height))
        return small[..., [shift // 8 for shift in screen.get_shifts()[:3]]]

    def render(self, states: np.ndarray) -> np.ndarray:
        """Frames (T, H, W, 3) of states (T, 7)."""
        frames = []
        for state in states:
            self.place(state)
            frames.append(self.frame())
        return np.stack(frames)
