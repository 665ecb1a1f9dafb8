"""The true answer to a question: CLEVRER's postfix programs, run on a simulated scene."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from worldloom.worlds.collisions.physics import Body, Motion

MOVING_SPEED = 0.01  # view widths a second


class IllPosedError(Exception):
    """The program speaks of "the" object or event where the scene has none, or several."""


@dataclass(frozen=True)
class Event:
    kind: str  # start, end, in, out or collision
    objects: frozenset[int]
    frame: int


def _collisions(motion: Motion) -> list[Event]:
    return [Event("collision", frozenset(hit.pair), hit.frame) for hit in motion.collisions]


def _unique(items: list[Any]) -> Any:
    if len(items) != 1:
        raise IllPosedError
    return items[0]


def _in_order(events: list[Event], order: str) -> Event:
    position = {"first": 0, "second": 1, "last": len(events) - 1}[order]
    if len(events) < 2:
        raise IllPosedError
    return _unique([event for event in events if event.frame == events[position].frame])


def _involving(kind: str) -> Callable[[list[Event], Any], list[Event]]:
    def keep(events: list[Event], objects: int | list[int]) -> list[Event]:
        wanted = set(objects) if isinstance(objects, list) else {objects}
        return [event for event in events if event.kind == kind and event.objects & wanted]

    return keep


def _ancestors(events: list[Event], effect: Event) -> list[Event]:
    involved, found = set(effect.objects), []
    for event in reversed(events):
        if event.frame < effect.frame and event.objects & involved:
            involved |= event.objects
            found.append(event)
    return found[::-1]


def _belongs(item: int | Event, events: list[Event]) -> bool:
    if isinstance(item, Event):
        return any((event.kind, event.objects) == (item.kind, item.objects) for event in events)
    return any(item in event.objects for event in events)


class Scene:
    """What happened in a video's `observed` frames, after them, and without each object."""

    def __init__(
        self, bodies: list[Body], motion: Motion, observed: int, reruns: list[Motion]
    ) -> None:
        self.bodies = bodies
        self._in_view = motion.in_view[:observed]
        self._moving = np.linalg.norm(motion.rates[:observed, :, :2], axis=-1) > MOVING_SPEED
        change = np.diff(self._in_view.astype(int), axis=0)
        crossings = [
            Event("in" if change[frame, index] > 0 else "out", frozenset({index}), frame + 1)
            for frame, index in np.argwhere(change).tolist()
        ]
        hits = _collisions(motion)
        seen = [event for event in hits if event.frame < observed]
        self.events = sorted(crossings + seen, key=lambda event: event.frame)
        objects = list(range(len(bodies)))
        pairs = [Event("collision", frozenset(pair), -1) for pair in combinations(objects, 2)]
        start, end = Event("start", frozenset(), 0), Event("end", frozenset(), observed - 1)
        self._constants: dict[str, Any] = {
            "objects": objects,
            "events": [start, *self.events, end],
            "all_events": pairs,
            "unseen_events": [event for event in hits if event.frame >= observed],
        }
        self._unary: dict[str, Callable[[Any], Any]] = {
            "unique": _unique,
            "count": len,
            "exist": bool,
            "negate": lambda truth: not truth,
            "start": lambda events: events[0],
            "end": lambda events: events[-1],
            "get_frame": lambda event: event.frame,
            "get_object": lambda event: _unique(list(event.objects)),
        }
        self._binary: dict[str, Callable[[Any, Any], Any]] = {
            "filter_moving": lambda found, frame: self._by_motion(found, frame, True),
            "filter_stationary": lambda found, frame: self._by_motion(found, frame, False),
            "filter_order": _in_order,
            "filter_ancestor": _ancestors,
            "belong_to": _belongs,
            "get_col_partner": lambda event, one: _unique(list(event.objects - {one})),
            "get_counterfact": lambda _events, removed: _collisions(reruns[removed]),
        } | {f"filter_{kind}": _involving(kind) for kind in ("in", "out", "collision")}

    def _by_motion(self, objects: list[int], frame: int | str, moving: bool) -> list[int]:
        when = slice(None) if isinstance(frame, str) else slice(frame, frame + 1)
        seen, moved = self._in_view[when], (self._in_view & self._moving)[when]
        return [i for i in objects if seen[:, i].any() and moved[:, i].any() == moving]

    def run(self, program: list[str]) -> Any:
        """The value that the program leaves on the stack. Unknown tokens are literals."""
        stack: list[Any] = []
        for token in program:
            verb, _, attribute = token.partition("_")
            if token in self._unary:
                stack.append(self._unary[token](stack.pop()))
            elif token in self._binary:
                second = stack.pop()
                stack.append(self._binary[token](stack.pop(), second))
            elif verb == "query":
                stack.append(getattr(self.bodies[stack.pop()], attribute))
            elif verb == "filter":
                value = stack.pop()
                stack.append(
                    [i for i in stack.pop() if getattr(self.bodies[i], attribute) == value]
                )
            else:
                stack.append(self._constants.get(token, token))
        return _unique(stack)
