"""A Gymnasium environment whose frame is the sum of the actions so far. It ends at random."""

import gymnasium
import numpy as np


class CountingGame(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 255, (12, 12), np.uint8)
    action_space = gymnasium.spaces.Discrete(3, start=1)

    @property
    def state(self):
        return [self.total]

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.total, self.left = 0, self.np_random.integers(5, 40)
        return np.zeros((12, 12), np.uint8), {}

    def step(self, action):
        self.total, self.left = self.total + action, self.left - 1
        return np.full((12, 12), self.total, np.uint8), 0.0, bool(self.left == 0), False, {}


class Twos:
    def __call__(self, observation):
        return 2


class Sevens:
    def __call__(self, observation):
        return 7


gymnasium.register("Counting-v0", CountingGame)
