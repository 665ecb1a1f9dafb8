"""Operators for a perceived scene, which guess where the strict ones find a question ill posed.

A question presupposes that what it names exists, so a miss is an error of perception. Lists of
objects and events remember how they were described, and `unique` takes the best fit.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from worldloom.programs.grammar import IllPosedError
from worldloom.programs.operators import Operators
from worldloom.programs.scene import Event

DOUBT = 1e-3  # the least probability of anything, so that one mismatch does not hide the others
NEARBY_FRAMES = 2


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
