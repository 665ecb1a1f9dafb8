"""Running CLEVRER's programs on a scene. An object is its index there.

A question presupposes that what it names exists, so a miss is an error of perception. Lists of
objects and events remember how they were described, and `unique` takes the best fit.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from worldloom.data.programs.scene import ARITY, ATTRIBUTES, Event, IllPosedError, Scene, checked

DOUBT = 1e-3  # the least probability of anything, so that one mismatch does not hide the others
NEARBY_FRAMES = 2

MAX_COUNT = 5  # CLEVRER's answers stop here
# By a descriptive program's last operator, which gives the type of its answer.
LAST_RESORTS = {"count": "0"} | {f"query_{name}": values[0] for name, values in ATTRIBUTES.items()}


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


class _Objects(list[int]):
    """`fit` (K,) is how probable it is that each object of the scene meets the description."""

    def __init__(self, members: Iterable[int], fit: np.ndarray) -> None:
        super().__init__(members)
        self.fit = fit


class _Object(int):
    """The best fit to a description. `fit` (K,) also ranks the others."""

    fit: np.ndarray


class _Events(list[Event]):
    """Those of `source` that are of a `kind` and involve each of the `parties`."""

    def __init__(
        self, members: Iterable[Event], source: list[Event], kind: str, parties: list[Any]
    ) -> None:
        super().__init__(members)
        self.source = source
        self.kind = kind
        self.parties = parties


class GuessingOperators(Operators):
    """They agree with `Operators` on a well-posed question."""

    def objects(self) -> list[int]:
        return _Objects(super().objects(), np.ones(len(self.scene.attributes)))

    def _with_attribute(self, objects: Any, attribute: str, value: str) -> list[int]:
        if self.scene.confidence is None:
            chances = [float(found[attribute] == value) for found in self.scene.attributes]
        else:
            chances = [found[attribute].get(value, 0.0) for found in self.scene.confidence]
        members = super()._with_attribute(objects, attribute, value)
        return _Objects(members, objects.fit * (np.array(chances) + DOUBT))

    def _with_motion(self, objects: Any, frame: int | None, moving: bool) -> list[int]:
        when = slice(None)
        if frame is not None:
            when = slice(max(0, frame - NEARBY_FRAMES), frame + NEARBY_FRAMES + 1)
        agrees = (self.scene.in_view & (self.scene.moving == moving))[when]
        share = agrees.sum(0) / max(1, len(agrees))
        members = super()._with_motion(objects, frame, moving)
        return _Objects(members, objects.fit * (share + DOUBT))

    def _likeliest(self, candidates: Iterable[int], fit: np.ndarray) -> _Object:
        """A tie goes to the object longest in view, since a spurious one is brief."""
        frames = self.scene.in_view.sum(0)
        ranked = sorted(candidates, key=lambda index: (-fit[index], -frames[index]))
        if not ranked:
            raise IllPosedError("the scene has too few objects")
        best = _Object(ranked[0])
        best.fit = fit
        return best

    def _other_than(self, index: int) -> list[int]:
        return [other for other in self.objects() if other != index]

    def _two_objects(self, first: _Object, second: _Object) -> list[int]:
        """Both descriptions chose one object. The one that loses less takes its next best."""
        next_first = self._likeliest(self._other_than(first), first.fit)
        next_second = self._likeliest(self._other_than(second), second.fit)
        if first.fit[next_first] * second.fit[second] > first.fit[first] * second.fit[next_second]:
            return [next_first, second]
        return [first, next_second]

    def _involving(self, events: list[Event], kind: str, objects: int | list[int]) -> list[Event]:
        source = events
        parties: list[Any] = [objects]
        if isinstance(events, _Events) and events.kind == kind == "collision":
            source = events.source
            parties = [*events.parties, objects]
            if [type(party) for party in parties] == [_Object] * 2 and parties[0] == parties[1]:
                parties = self._two_objects(*parties)
        members = source
        for party in parties:
            members = super()._involving(members, kind, party)
        return _Events(members, source, kind, parties)

    def _missed(self, events: list[Event]) -> Event:
        """The event that was described and not perceived, at the frame where it best fits."""
        if not isinstance(events, _Events):
            raise IllPosedError("no event matches")
        in_view = self.scene.in_view
        # What crosses the edge of the view spends time outside it.
        absence = 1 + DOUBT - in_view.mean(0)
        objects = [
            int(self._likeliest(party or self.objects(), party.fit * absence))
            if isinstance(party, _Objects)
            else int(party)
            for party in events.parties
        ]
        together = np.flatnonzero(in_view[:, objects].all(1)).tolist() or [0, len(in_view) - 1]
        return Event(events.kind, frozenset(objects), together[0 if events.kind == "in" else -1])

    def unique(self, items: list[Any]) -> Any:
        if isinstance(items, _Objects):
            return self._likeliest(items or self.objects(), items.fit)
        if not items:
            return self._missed(items)
        # An object that flickers enters first and exits last.
        return items[-1] if isinstance(items[0], Event) and items[0].kind == "out" else items[0]

    def filter_order(self, events: list[Event], order: str) -> Event:
        if not events:
            return self._missed(events)
        return events[min(self._position(events, order), len(events) - 1)]

    def get_col_partner(self, event: Event, one: int) -> int:
        """Failing a perceived partner, the object that moves most: a collision leaves it moving."""
        motion = (self.scene.in_view & self.scene.moving).sum(0)
        return int(self._likeliest(sorted(event.objects - {one}) or self._other_than(one), motion))


def run(scene: Scene, program: Sequence[str]) -> Any:
    """The value that the program leaves on the stack. Raises IllPosedError if there is none."""
    return Operators(scene).evaluate(program)


def as_answer(value: bool | int | str) -> str:
    """A descriptive program's value, in CLEVRER's words."""
    if isinstance(value, bool):
        return "yes" if value else "no"
    return str(min(value, MAX_COUNT)) if isinstance(value, int) else value


def _best_guess(scene: Scene, program: tuple[str, ...]) -> Any:
    """None where the program cannot run, or gives something other than an answer."""
    try:
        value = GuessingOperators(scene).evaluate(program)
    except IllPosedError:
        return None
    tokens, kind = checked(program)
    return value if kind in ("truth", "number") or tokens[-1] in LAST_RESORTS else None


def answer(scene: Scene, program: Sequence[str], choice_program: Sequence[str] = ()) -> str:
    """CLEVRER's answer to a question, or "correct" or "wrong" for one of its choices.

    No error of perception or of parsing makes it raise: see `GuessingOperators`.
    """
    value = _best_guess(scene, (*choice_program, *program))
    last = program[-1] if len(program) else ""
    if len(choice_program) or "belong_to" in program:
        # What cannot be found is taken not to have happened.
        holds = value if isinstance(value, bool) else last == "negate"
        return "correct" if holds else "wrong"
    return LAST_RESORTS.get(last, "no") if value is None else as_answer(value)
