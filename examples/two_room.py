"""stable-worldmodel's TwoRoom as a task for `plan`, and play that often goes through its door."""

import gymnasium
import numpy as np

WALL, DOOR = 112, np.array([112, 49])  # in its pixels
TOLERANCE = 16  # as the environment judges its own target


class TwoRoom:
    """The environment ends an episode at an unseen target of its own, which this ignores."""

    def __init__(self) -> None:
        self.env = gymnasium.make("stable_worldmodel:swm/TwoRoom-v1", disable_env_checker=True)
        self.action_space = self.env.action_space

    def reset(self, seed: int) -> None:
        self.position = self.env.reset(seed=seed)[1]["state"]

    def step(self, action: np.ndarray) -> None:
        self.position = self.env.step(action)[-1]["state"]

    def render(self) -> np.ndarray:
        return np.asarray(self.env.render())

    def state(self) -> np.ndarray:
        return self.position

    def success(self, state: np.ndarray, goal: np.ndarray) -> bool:
        return bool(np.linalg.norm(state - goal) < TOLERANCE)


class Wanderer:
    """Heads for one random place after another, by way of the door, with much noise."""

    aim: np.ndarray | None = None

    def __call__(self, position: np.ndarray) -> np.ndarray:
        if self.aim is None or np.linalg.norm(self.aim - position) < TOLERANCE:
            self.aim = np.random.uniform(20, 204, 2)
        apart = (position[0] < WALL) != (self.aim[0] < WALL)
        way = (DOOR if apart else self.aim) - position
        return way / (np.linalg.norm(way) + 1e-6) + np.random.normal(0, 1, 2)
