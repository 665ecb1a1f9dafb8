"""One episode of an object that meets `worldloom.Task`."""

from typing import Any

import numpy as np
from gymnasium.spaces import flatten

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.plugins import shape_of
from worldloom.planning.task import Env, Moment
from worldloom.sources.video import resized
from worldloom.store.controls import action_in

SAME_STATE = 1e-3  # as a share of a value, or at least this much: states are stored in 32 bits


class ReplayedEnv(Env):
    """Once it has `ended`, it stays as it is."""

    def __init__(self, own: Any, size: tuple[int, int]) -> None:
        self.own = own
        self.size = size
        self.ended = False

    def reset(self, seed: int) -> None:
        self.own.reset(seed)
        self.ended = False

    def restore(self, moment: Moment) -> None:
        self.reset(moment.seed)
        if hasattr(self.own, "restore"):
            self.own.restore(moment.state.copy())
            return
        for action in moment.actions:
            self.step(action)
        if not np.allclose(self.state(), moment.state, SAME_STATE, SAME_STATE):
            raise WorldloomError(
                f"plan.task does not replay alike: seed {moment.seed} and {len(moment.actions)} "
                "recorded actions do not give the recorded state. An episode's name must end in "
                "the seed that it was reset with, and its actions must be of the action space."
            )

    def as_taken(self, action: np.ndarray) -> np.ndarray:
        """The stored form (A,) of what `step` gives the environment for this action."""
        space = self.own.action_space
        return np.array(flatten(space, action_in(space, action)), np.float32)

    def step(self, action: np.ndarray) -> None:
        if not self.ended:
            self.ended = bool(self.own.step(action_in(self.own.action_space, action)))

    def state(self) -> np.ndarray:
        return np.array(self.own.state(), np.float32).ravel()

    def render(self) -> np.ndarray:
        frame = self.own.render()
        if not isinstance(frame, np.ndarray) or frame.shape[2:] != (3,) or frame.dtype != np.uint8:
            raise WorldloomError(f"cannot render: it gives {shape_of(frame)}, not (H, W, 3) uint8")
        return np.array(resized(frame, self.size))
