"""A task for `plan`: a disc that is steered about a square room."""

import cv2
import numpy as np
from gymnasium.spaces import Box


class MyTask:
    action_space = Box(-1, 1, (2,))

    def __init__(self, speed: float = 0.02, tolerance: float = 0.05) -> None:
        self.speed = speed
        self.tolerance = tolerance

    def reset(self, seed: int) -> None:
        self.position = np.random.default_rng(seed).uniform(0.1, 0.9, 2)

    def step(self, action: np.ndarray) -> None:
        self.position = (self.position + self.speed * action).clip(0.1, 0.9)

    def render(self) -> np.ndarray:
        frame = np.full((192, 192, 3), 220, np.uint8)
        return cv2.circle(frame, (192 * self.position).astype(int).tolist(), 12, (200, 40, 40), -1)

    def state(self) -> np.ndarray:
        return self.position

    def success(self, state: np.ndarray, goal: np.ndarray) -> bool:
        return bool(np.linalg.norm(state - goal) < self.tolerance)
