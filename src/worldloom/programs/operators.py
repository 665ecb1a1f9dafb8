"""What each operator means. An object is its index in the scene."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from worldloom.programs.grammar import ARITY, IllPosedError, checked
from worldloom.programs.scene import Event, Scene


class Operators:
    """One public method for each operator of the grammar."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene

    def evaluate(self, program: Sequence[str]) -> Any:
        stack: list[Any] = []
        for token in checked(tuple(program))[0]:
            if token in ARITY:
                first = len(stack) - ARITY[token]
                stack[first:] = [getattr(self, token)(*stack[first:])]
            else:
                stack.append(token)
        return stack[0]

    def objects(self) -> list[int]:
        return list(range(len(self.scene.attributes)))

    def events(self) -> list[Event]:
        return [self.start(), *self.scene.events, self.end()]

    def all_events(self) -> list[Event]:
        """Every collision that could happen. They have no frame."""
        pairs = combinations(range(len(self.scene.attributes)), 2)
        return [Event("collision", frozenset(pair), -1) for pair in pairs]

    def unseen_events(self) -> list[Event]:
        return self.scene.unseen

    def start(self) -> Event:
        return Event("start", frozenset(), 0)

    def end(self) -> Event:
        return Event("end", frozenset(), self.scene.last_frame)

    def null(self) -> None:
        """In place of a frame: the whole video."""

    def filter_start(self, _events: list[Event]) -> Event:
        return self.start()

    def filter_end(self, _events: list[Event]) -> Event:
        return self.end()

    def unique(self, items: list[Any]) -> Any:
        if len(items) != 1:
            raise IllPosedError(f"{len(items)} things match a description of one")
        return items[0]

    def count(self, items: list[Any]) -> int:
        return len(items)

    def exist(self, items: list[Any]) -> bool:
        return bool(items)

    def negate(self, truth: bool) -> bool:
        return not truth

    def get_frame(self, event: Event) -> int:
        return event.frame

    def get_object(self, event: Event) -> int:
        return int(self.unique(sorted(event.objects)))

    def get_col_partner(self, event: Event, one: int) -> int:
        return int(self.unique(sorted(event.objects - {one})))

    def get_counterfact(self, _events: list[Event], removed: int) -> list[Event]:
        return self.scene.counterfactual(int(removed))

    def query_color(self, index: int) -> str:
        return self.scene.attributes[index]["color"]

    def query_material(self, index: int) -> str:
        return self.scene.attributes[index]["material"]

    def query_shape(self, index: int) -> str:
        return self.scene.attributes[index]["shape"]

    def _with_attribute(self, objects: list[int], attribute: str, value: str) -> list[int]:
        return [index for index in objects if self.scene.attributes[index][attribute] == value]

    def filter_color(self, objects: list[int], value: str) -> list[int]:
        return self._with_attribute(objects, "color", value)

    def filter_material(self, objects: list[int], value: str) -> list[int]:
        return self._with_attribute(objects, "material", value)

    def filter_shape(self, objects: list[int], value: str) -> list[int]:
        return self._with_attribute(objects, "shape", value)

    def _with_motion(self, objects: list[int], frame: int | None, moving: bool) -> list[int]:
        """An object out of view is neither moving nor stationary."""
        when = slice(None) if frame is None else slice(frame, frame + 1)
        in_view = self.scene.in_view[when]
        seen = np.any(in_view, axis=0)
        moved = np.any(in_view & self.scene.moving[when], axis=0)
        return [index for index in objects if seen[index] and moved[index] == moving]

    def filter_moving(self, objects: list[int], frame: int | None) -> list[int]:
        return self._with_motion(objects, frame, True)

    def filter_stationary(self, objects: list[int], frame: int | None) -> list[int]:
        return self._with_motion(objects, frame, False)

    def _involving(self, events: list[Event], kind: str, objects: int | list[int]) -> list[Event]:
        wanted = set(objects) if isinstance(objects, list) else {objects}
        return [event for event in events if event.kind == kind and event.objects & wanted]

    def filter_in(self, events: list[Event], objects: int | list[int]) -> list[Event]:
        return self._involving(events, "in", objects)

    def filter_out(self, events: list[Event], objects: int | list[int]) -> list[Event]:
        return self._involving(events, "out", objects)

    def filter_collision(self, events: list[Event], objects: int | list[int]) -> list[Event]:
        return self._involving(events, "collision", objects)

    def _position(self, events: list[Event], order: str) -> int:
        positions = {"first": 0, "second": 1, "last": len(events) - 1}
        if order not in positions:
            raise IllPosedError(f"{order} is not one of {', '.join(positions)}")
        return positions[order]

    def filter_order(self, events: list[Event], order: str) -> Event:
        if len(events) < 2:
            raise IllPosedError(f"{len(events)} events have no {order}")
        frame = events[self._position(events, order)].frame
        event: Event = self.unique([event for event in events if event.frame == frame])
        return event

    def filter_before(self, events: list[Event], moment: Event) -> list[Event]:
        return [event for event in events if event.frame < moment.frame]

    def filter_after(self, events: list[Event], moment: Event) -> list[Event]:
        return [event for event in events if event.frame > moment.frame]

    def filter_ancestor(self, events: list[Event], effect: Event) -> list[Event]:
        """The earlier events of the objects involved, and of those that they met, transitively."""
        involved = set(effect.objects)
        found = []
        for event in reversed(events):
            if event.frame < effect.frame and event.objects & involved:
                involved |= event.objects
                found.append(event)
        return found[::-1]

    def belong_to(self, item: int | Event, events: list[Event]) -> bool:
        """Events are the same whenever they happen. An object belongs to those that involve it."""
        if isinstance(item, Event):
            return any((event.kind, event.objects) == (item.kind, item.objects) for event in events)
        return any(item in event.objects for event in events)
