"""What a program can ask about, and the operators that it is written in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

COLORS = ("gray", "red", "blue", "green", "brown", "yellow", "cyan", "purple")
MATERIALS = ("metal", "rubber")
SHAPES = ("sphere", "cylinder", "cube")
ATTRIBUTES = {"color": COLORS, "material": MATERIALS, "shape": SHAPES}
OTHER_SPELLINGS = {"grey": "gray"}

CLEVRER_FRAMES = 128
CLEVRER_END = 125  # the frame that its questions mean by "when the video ends"

# The names in CLEVRER's reference executor, and those in its question files.
ALIASES = {
    "query_frame": "get_frame",
    "query_object": "get_object",
    "query_collision_partner": "get_col_partner",
    "filter_counterfact": "get_counterfact",
}

# The type of each argument, with alternatives after a bar, and then of the result.
_TYPES = {
    "objects": "objects",
    "events": "events",
    "all_events": "events",
    "unseen_events": "events",
    "start": "event",
    "end": "event",
    "null": "null",
    "filter_start": "events event",
    "filter_end": "events event",
    "unique": "objects|events element",
    "count": "objects|events number",
    "exist": "objects|events truth",
    "negate": "truth truth",
    "get_frame": "event frame",
    "get_object": "event object",
    **{f"query_{attribute}": "object word" for attribute in ATTRIBUTES},
    **{f"filter_{attribute}": "objects word objects" for attribute in ATTRIBUTES},
    "filter_moving": "objects frame|null objects",
    "filter_stationary": "objects frame|null objects",
    "filter_in": "events object|objects events",
    "filter_out": "events object|objects events",
    "filter_collision": "events object|objects events",
    "filter_order": "events word event",
    "filter_before": "events event events",
    "filter_after": "events event events",
    "filter_ancestor": "events event events",
    "belong_to": "object|event events truth",
    "get_col_partner": "event object object",
    "get_counterfact": "events object events",
}
ARITY = {operator: len(types.split()) - 1 for operator, types in _TYPES.items()}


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


class IllPosedError(Exception):
    """The program is malformed, or speaks of "the" object or event where there is not just one."""


def _respelled(program: Sequence[str]) -> list[str]:
    tokens = [ALIASES.get(token, token) for token in program]
    for at, token in enumerate(tokens[1:-1], 1):
        # Some question files pass `events` to these two, as to filter_start and filter_end.
        if token in ("start", "end") and tokens[at - 1 : at + 2 : 2] == ["events", "get_frame"]:
            tokens[at] = f"filter_{token}"
    return tokens


@lru_cache(1 << 14)
def checked(program: tuple[str, ...]) -> tuple[tuple[str, ...], str]:
    """The program in the spelling of ARITY, and its result's type. Unknown tokens are words."""
    tokens = _respelled(program)
    stack: list[str] = []
    for token in tokens:
        *wanted, result = _TYPES.get(token, "word").split()
        given = [stack.pop() if stack else "nothing" for _ in wanted][::-1]
        if any(kind not in kinds.split("|") for kind, kinds in zip(given, wanted, strict=True)):
            raise IllPosedError(f"{token} takes {', '.join(wanted)}, not {', '.join(given)}")
        stack.append(given[0].removesuffix("s") if result == "element" else result)
    if len(stack) != 1:
        raise IllPosedError(f"the program leaves {len(stack)} values, not one")
    return tuple(tokens), stack[0]


def needs_rollout(program: Sequence[str]) -> bool:
    """Whether it reads `Scene.unseen`."""
    return "unseen_events" in program


def needs_counterfactual(program: Sequence[str]) -> bool:
    """Whether it calls `Scene.counterfactual`."""
    return "get_counterfact" in _respelled(program)
