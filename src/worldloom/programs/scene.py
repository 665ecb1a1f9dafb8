"""What a program can ask about: a video's objects and events, whether simulated or perceived."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

COLORS = ("gray", "red", "blue", "green", "brown", "yellow", "cyan", "purple")
MATERIALS = ("metal", "rubber")
SHAPES = ("sphere", "cylinder", "cube")
ATTRIBUTES = {"color": COLORS, "material": MATERIALS, "shape": SHAPES}
OTHER_SPELLINGS = {"grey": "gray"}

CLEVRER_FRAMES = 128
CLEVRER_END = 125  # the frame that its questions mean by "when the video ends"


@dataclass(frozen=True)
class Event:
    kind: str  # start, end, in, out or collision
    objects: frozenset[int]
    frame: int


@dataclass
class Scene:
    """K objects in T frames. Make a new one to change it, since `events` is computed once.

    `attributes[k]` has a value for each key of ATTRIBUTES; `in_view` and `moving` are (T, K) bool.
    `collisions` happen in the video, `unseen` after it, and `counterfactual(k)` without object k.
    `confidence[k][attribute][value]` is a probe's probability.
    """

    attributes: list[dict[str, str]]
    in_view: np.ndarray
    moving: np.ndarray
    collisions: list[Event]
    unseen: list[Event]
    counterfactual: Callable[[int], list[Event]]
    confidence: list[dict[str, dict[str, float]]] | None = None

    @property
    def last_frame(self) -> int:
        frames = len(self.in_view)
        return CLEVRER_END if frames == CLEVRER_FRAMES else frames - 1

    @cached_property
    def events(self) -> list[Event]:
        """Entries, exits and collisions in time order. An exit is the first frame out of view."""
        change = np.diff(self.in_view.astype(int), axis=0)
        crossings = [
            Event("in" if change[frame, index] > 0 else "out", frozenset({index}), frame + 1)
            for frame, index in np.argwhere(change).tolist()
        ]
        return sorted(crossings + self.collisions, key=lambda event: event.frame)
