"""Giving each detected object one slot for a whole video."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from worldloom.slots.geometry import CENTRE, EXTENT, is_present

# A detection joins a track if its distance from where that was heading, in radii, plus its
# difference in colour, in this unit of 255, is under MAX_COST.
COLOUR_UNIT, MAX_COST = 30.0, 4.0
MAX_COASTING = 3  # frames for which a lost track is taken to move on
MIN_FRAMES = 2


@dataclass
class _Track:
    """`members` holds the frame and the index of each detection."""

    position: np.ndarray
    colour: np.ndarray
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    members: list[tuple[int, int]] = field(default_factory=list)

    def gap(self, frame: int) -> int:
        return frame - self.members[-1][0]

    def expected(self, frame: int) -> np.ndarray:
        return self.position + self.velocity * min(self.gap(frame), MAX_COASTING)

    def extend(self, frame: int, index: int, position: np.ndarray, colour: np.ndarray) -> None:
        self.velocity = (position - self.position) / self.gap(frame)
        self.position = position
        self.colour = (self.colour + colour) / 2
        self.members.append((frame, index))


def _follow(geometry: np.ndarray, colours: np.ndarray, radius: float) -> list[_Track]:
    tracks: list[_Track] = []
    active: list[_Track] = []
    for frame, present in enumerate(is_present(geometry)):
        found = np.flatnonzero(present)
        positions, seen = geometry[frame, found, CENTRE], colours[frame, found]
        # A track that has left the picture is over, so that a newcomer cannot inherit it.
        active = [
            track
            for track in active
            if track.gap(frame) <= MAX_COASTING or np.abs(track.expected(frame) - 0.5).max() < 0.5
        ]
        costs = np.zeros((len(active), len(found)))
        for row, track in zip(costs, active, strict=True):
            row += np.linalg.norm(positions - track.expected(frame), axis=1) / radius
            row += np.linalg.norm(seen - track.colour, axis=1) / COLOUR_UNIT
            row += 0.5 * (track.gap(frame) > 1)
        new = set(range(len(found)))
        for row, column in zip(*linear_sum_assignment(costs.clip(max=MAX_COST)), strict=True):
            if costs[row, column] < MAX_COST:
                active[row].extend(frame, found[column], positions[column], seen[column])
                new.remove(column)
        born = [_Track(positions[i], seen[i], members=[(frame, found[i])]) for i in sorted(new)]
        tracks += born
        active += born
    return tracks


def assign_slots(
    geometry: np.ndarray, colours: np.ndarray, radius: float, slots: int
) -> np.ndarray:
    """The slot (T, K) of each detection, from its geometry (T, K, G) and mean colour (T, K, 3).

    `radius` is a typical object's, in frame widths. The largest and longest tracks are placed
    first. Two share a slot only if none is free and their times do not overlap. A detection that
    gets none has the last slot, which is the background.
    """
    owners = np.full(geometry.shape[:2], slots - 1, np.uint8)
    taken = np.zeros((slots - 1, len(geometry)), bool)
    tracks = [np.transpose(track.members) for track in _follow(geometry, colours, radius)]
    for frames, indices in sorted(tracks, key=lambda t: -geometry[t[0], t[1], EXTENT].sum()):
        span = slice(frames[0], frames[-1] + 1)
        free = np.flatnonzero(~taken[:, span].any(1))
        if len(free) and len(frames) >= min(MIN_FRAMES, len(geometry)):
            slot = free[taken[free].sum(1).argmin()]
            owners[frames, indices] = slot
            taken[slot, span] = True
    return owners
