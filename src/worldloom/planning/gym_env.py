"""A Gymnasium environment, behind the protocol of a user's task."""

import atexit
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Dict, flatdim, flatten

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.plugins import search_project_first
from worldloom.planning.task_config import SuccessConfig

UNLIMITED = -1  # takes the time limit off
MAX_STATE_DIM = 4096


class GymEnv:
    """Its state is its observation, flattened, with the part that success is judged on first."""

    def __init__(
        self, id: str, options: Mapping[str, Any], success: SuccessConfig, proprio: list[int]
    ) -> None:
        search_project_first()
        settings = {"render_mode": "rgb_array", "max_episode_steps": UNLIMITED, **options}
        self.env = gymnasium.make(id, disable_env_checker=True, **settings)
        self.has_rendered = False
        self.action_space = self.env.action_space
        self.rule = success
        self.proprio_values = proprio
        if "rgb_array" not in self.env.metadata.get("render_modes", ()):
            raise WorldloomError("cannot render: rgb_array is not among its render_modes")
        space: Any = self.env.observation_space
        parts: dict[Any, Any] = dict(space) if isinstance(space, Dict) else {None: space}
        if success.key and success.key not in parts:
            has = ", ".join(map(str, parts)) if None not in parts else "none"
            raise WorldloomError(
                f"has no observation {success.key} for plan.success.key, but {has}"
            )
        self.parts = dict(sorted(parts.items(), key=lambda part: part[0] != success.key))
        width = flatdim(space)
        if width > MAX_STATE_DIM:
            raise WorldloomError(
                f"has observations of {width} values, so they are no state to judge success by. "
                "Choose another kind of observation in plan.options."
            )
        judged = flatdim(parts[success.key]) if success.key else width
        self.judged = success.values or list(range(judged))
        for key, values, count in (
            ("success.values", self.judged, judged),
            ("proprio", proprio, width),
        ):
            if max(values, default=0) >= count:
                raise WorldloomError(f"has {count} values, and plan.{key} names {max(values)}")

    def reset(self, seed: int) -> None:
        self.observation, _ = self.env.reset(seed=seed)

    def step(self, action: Any) -> bool:
        self.observation, _, terminated, truncated, _ = self.env.step(action)
        return bool(terminated or truncated)

    def render(self) -> Any:
        frame: Any = self.env.render()
        if not self.has_rendered:  # only now, so that it runs before the renderer's own clean-up
            atexit.register(self.env.close)
            self.has_rendered = True
        return frame

    def state(self) -> np.ndarray:
        seen = {None: self.observation} if None in self.parts else self.observation
        return np.concatenate([flatten(space, seen[key]) for key, space in self.parts.items()])

    def proprio(self, state: np.ndarray) -> np.ndarray:
        return state[self.proprio_values]

    def success(self, state: np.ndarray, goal: np.ndarray) -> bool:
        return bool(np.linalg.norm((state - goal)[self.judged]) < self.rule.tolerance)
