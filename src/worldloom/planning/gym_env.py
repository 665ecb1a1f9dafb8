"""A Gymnasium environment, behind the protocol of a user's task."""

import atexit
from collections.abc import Iterator, Mapping
from functools import reduce
from operator import getitem
from typing import Any

import gymnasium
import numpy as np
from ale_py.env import AtariEnv
from gymnasium.spaces import (
    Box,
    Dict,
    Discrete,
    MultiBinary,
    MultiDiscrete,
    Tuple,
    flatdim,
    flatten,
)

from worldloom.data.worlds.games import Console
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.plugins import search_project_first
from worldloom.planning.config import SuccessConfig

UNLIMITED = -1  # takes off the time limit that an id is registered with
MAX_STATE_DIM = 4096


Part = tuple[tuple[str | int, ...], Any]  # the keys that lead to it, and its space


def _numeric_parts(space: Any, keys: tuple[str | int, ...] = ()) -> Iterator[Part]:
    """Those with a fixed count of numbers, so not text, a sequence or a graph."""
    if isinstance(space, Box | Discrete | MultiBinary | MultiDiscrete):
        yield keys, space
    elif isinstance(space, Dict | Tuple):
        for key, inner in space.items() if isinstance(space, Dict) else enumerate(space):
            yield from _numeric_parts(inner, (*keys, key))


def _width(parts: list[Part]) -> int:
    return sum(flatdim(space) for _, space in parts)


def _state_parts(space: Any, key: str | None) -> tuple[list[Part], int]:
    """Those under the `key`, then each other that there is room for; and the former's width."""
    names = list(space) if isinstance(space, Dict) else []
    if key and key not in names:
        has = ", ".join(map(str, names)) or "none"
        raise WorldloomError(f"has no observation {key} for plan.success.key, but {has}")
    every = list(_numeric_parts(space))
    parts = [part for part in every if not key or part[0][0] == key]
    judged = _width(parts)
    if not 0 < judged <= MAX_STATE_DIM:
        choice = f"one of {', '.join(map(str, names))} as plan.success.key, or " * bool(names)
        raise WorldloomError(
            f"has {judged} numbers in its {key or 'observation'}, and success is judged by a state "
            f"of 1 to {MAX_STATE_DIM}. Choose {choice}another kind of observation in plan.options."
        )
    for part in every:
        if key and part[0][0] != key and _width([*parts, part]) <= MAX_STATE_DIM:
            parts.append(part)
    return parts, judged


class GymEnv:
    """Its state is its observation's numbers, with those that success is judged on first."""

    def __init__(
        self, id: str, options: Mapping[str, Any], success: SuccessConfig, proprio: list[int]
    ) -> None:
        search_project_first()
        settings = {"render_mode": "rgb_array", "max_episode_steps": UNLIMITED, **options}
        self.env = gymnasium.make(id, disable_env_checker=True, **settings)
        if isinstance(self.env.unwrapped, AtariEnv):
            Console(self.env)  # it puts itself in place, so that sprites do not flicker
        self.has_rendered = False
        self.action_space = self.env.action_space
        self.rule = success
        self.proprio_values = proprio
        if "rgb_array" not in self.env.metadata.get("render_modes", ()):
            raise WorldloomError("cannot render: rgb_array is not among its render_modes")
        self.parts, judged = _state_parts(self.env.observation_space, success.key)
        self.judged = success.values or list(range(judged))
        for key, values, count in (
            ("success.values", self.judged, judged),
            ("proprio", proprio, _width(self.parts)),
        ):
            if max(values, default=0) >= count:
                raise WorldloomError(f"has {count} values, and plan.{key} names {max(values)}")

    def reset(self, seed: int) -> None:
        self.observation, _ = self.env.reset(seed=seed)

    def step(self, action: Any) -> bool:
        self.observation, _, terminated, self.truncated, _ = self.env.step(action)
        return bool(terminated or self.truncated)

    def render(self) -> Any:
        frame: Any = self.env.render()
        if not self.has_rendered:  # only now, so that it runs before the renderer's own clean-up
            atexit.register(self.env.close)
            self.has_rendered = True
        return frame

    def state(self) -> np.ndarray:
        return np.concatenate(
            [flatten(space, reduce(getitem, keys, self.observation)) for keys, space in self.parts]
        )

    def proprio(self, state: np.ndarray) -> np.ndarray:
        return state[self.proprio_values]

    def success(self, state: np.ndarray, goal: np.ndarray) -> bool:
        return bool(np.linalg.norm((state - goal)[self.judged]) < self.rule.tolerance)
