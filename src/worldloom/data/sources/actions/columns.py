"""Each column's kind, from params, from the names that its data set gives, and from its values."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from worldloom.data.sources.actions.evidence import UNIT, Evidence
from worldloom.data.sources.actions.kinds import (
    MOVES,
    ROTATIONS,
    STATES,
    groups,
    is_target,
    listed,
    period,
)
from worldloom.pipeline.errors import WorldloomError

Base = Literal["absolute", "relative"]
MOVE = "delta|deltas|rel|relative|vel|velocity|velocities|displacement|twist|world vector"
# The first pattern that the words of a column's name hold says what it is.
NAMED = {
    "relative": rf"gripper ({MOVE})|({MOVE}) gripper",
    "state": r"(gripper|grip|terminate)(?!.* (q?[xyzw]|r[xyz]|roll|pitch|yaw|pose)\b)",
    "move": rf"{MOVE}|[dv][xyz]|d(roll|pitch|yaw)",
    "quaternion": r"quat|quaternion|q[xyzw]",
    "rotation_vector": r"axis angle|rotvec|rotation vector|w[xyz]",
    "angle": r"roll|pitch|yaw|euler|rpy|theta|heading",
}
NAMED_TARGET = r"\b(q?pos|positions?|abs|absolute)\b"
DESCRIPTIONS = {
    "angle": "an angle in radians that wraps around",
    "degrees": "an angle in degrees that wraps around",
    "quaternion": "a quaternion",
    "rotation_vector": "a rotation vector that flips to its opposite",
    "relative_angle": "moves of a whole turn among small ones",
    "state": "values that switch between two levels, as a gripper's do",
}


def _words(name: str) -> str:
    return " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _named(name: str) -> str | None:
    found = (kind for kind, words in NAMED.items() if re.search(rf"\b({words})\b", _words(name)))
    kind = next(found, None)
    return "relative" if kind == "move" else kind


def _windows(width: int, size: int, error: Callable[[list[int]], float]) -> list[list[int]]:
    """The runs of `size` columns whose `error` is finite. Of two that overlap, the better."""
    runs = [list(range(at, at + size)) for at in range(width - size + 1)]
    found: list[list[int]] = []
    for value, run in sorted((error(run), run) for run in runs):
        if value < math.inf and all(set(run).isdisjoint(other) for other in found):
            found.append(run)
    return found


def _wrapping(values: Evidence, column: int) -> str | None:
    """The kind of angle that a column wraps as. One that comes near 2π is never below 0."""
    if values.has_turns_in_it(column) and values.low[column] < -1e-3:
        return None
    return next((kind for kind in ("angle", "degrees") if values.wraps(column, kind)), None)


def _shown(values: Evidence) -> dict[int, str]:
    """The rotations that the values leave in no doubt."""
    width = len(values.span)
    shown: dict[int, str] = {}
    for run in _windows(width, 4, values.quaternion_error):
        shown |= dict.fromkeys(run, "quaternion")
    for run in _windows(width, 3, values.rotation_vector_error):
        if shown.keys().isdisjoint(run):
            shown |= dict.fromkeys(run, "rotation_vector")
    for column in sorted(set(range(width)) - shown.keys()):
        if kind := _wrapping(values, column):
            shown[column] = kind
        elif values.has_turns_in_it(column):
            shown[column] = "relative_angle"
    return shown


def _setting(kinds: Mapping[int, str]) -> str:
    return f"`columns: {listed(kinds)}`"


@dataclass(frozen=True)
class Doubt:
    """Columns whose values do not fit their kind, why, and the kind that they would fit."""

    columns: list[int]
    cause: str
    kind: str

    def __str__(self) -> str:
        numbers = ", ".join(map(str, self.columns))
        where = f"columns {numbers} hold" if self.columns[1:] else f"column {numbers} holds"
        return f"{where} {self.cause}"


class ActionColumns:
    """The `kinds` of the columns of episodes' actions, each (T, A), and the `doubts` about them.

    A column has the kind that is `given` for it, or else the one that its name and values show.
    Where they do not tell a target from a move, the `base` does.
    """

    def __init__(
        self,
        episodes: Sequence[np.ndarray],
        names: Sequence[str] = (),
        base: Base = "absolute",
        given: Mapping[str, Sequence[int]] | None = None,
    ) -> None:
        self._values = values = Evidence(episodes)
        width = len(values.span)
        self._names = names if len(names) == width else [""] * width
        self._named = list(map(_named, self._names))
        self._base = base
        self._given = {column: kind for kind, own in (given or {}).items() for column in own}
        if beyond := [column for column in self._given if column >= width]:
            raise WorldloomError(
                f"cdlam.actions.columns names column {beyond[0]}, but the actions have {width}, "
                "which count from 0"
            )
        self._shown = _shown(values)
        # The largest value of the columns that move freely, beside which a gripper's stand out.
        free = [c for c in range(width) if not (values.switches(c) or values.has_unit_range(c))]
        self._scale = max((values.reach[c] for c in free), default=math.inf)
        self.kinds = self._kinds()
        self.doubts = [*self._contradictions(), *self._open_questions()]

    @property
    def undecided(self) -> list[int]:
        """The columns that only the `base` makes targets or moves, if all of them lie about 0."""
        columns = [
            column
            for column, kind in enumerate(self.kinds)
            if kind in ("position", "relative")
            and self._values.span[column]
            and column not in self._given
            and self._named[column] != "relative"
        ]
        return columns if all(map(self._values.is_centred, columns)) else []

    def _is_move(self, column: int) -> bool:
        return self._base == "relative" or self._named[column] == "relative"

    def _is_gripper(self, column: int) -> bool:
        """By its values alone, and beyond doubt even among moves."""
        values = self._values
        if not values.switches(column) or all(map(values.switches, range(len(values.span)))):
            return False
        return values.has_unit_range(column) or values.reach[column] > 10 * self._scale

    def _single(self, column: int) -> str:
        values, named, shown = self._values, self._named[column], self._shown.get(column)
        if self._is_move(column):
            if named == "state" or (not shown and self._is_gripper(column)):
                return "state"
            return "relative_angle" if shown == "relative_angle" else "relative"
        if shown and period(shown):
            return shown
        if named == "angle" and values.reach[column] <= 360:
            return "angle" if values.reach[column] <= 1.01 * math.tau else "degrees"
        is_two_way = values.span[column] and values.switches(column)
        is_exact = is_two_way and len(np.unique(values.rows[:, column])) == 2
        is_state = is_exact or (is_two_way and values.has_unit_range(column))
        return "state" if named == "state" or is_state else "position"

    def _rotations(self) -> Iterator[tuple[str, list[int]]]:
        values = self._values
        width = len(values.span)
        named = groups([kind or "" for kind in self._named])
        shown = groups([self._shown.get(column, "") for column in range(width)])
        taken = set(self._given)
        for kind, columns in (*named, *shown):
            if len(columns) != ROTATIONS.get(kind) or not taken.isdisjoint(columns):
                continue
            lengths = values.lengths(columns)
            if any(map(self._is_move, columns)):
                ends = np.abs(values.rows[:, [columns[0], columns[-1]]]).min(0)
                if (kind, columns) not in shown or kind != "quaternion" or ends.max() < 0.9:
                    continue
                kind = "relative_quaternion"
            elif not lengths.any() or (kind == "rotation_vector" and lengths.max() > 2 * math.tau):
                continue  # a limb that was not recorded, or other units
            elif kind == "quaternion" and _words(self._names[columns[0]]).endswith("w"):
                kind = "quaternion_wxyz"
            taken.update(columns)
            yield kind, columns

    def _kinds(self) -> tuple[str, ...]:
        found = {c: kind for kind, columns in self._rotations() for c in columns} | self._given
        kinds = [found.get(c) or self._single(c) for c in range(len(self._names))]
        # Beside targets, a gripper's value is a target too.
        varying = [kind for kind, span in zip(kinds, self._values.span, strict=True) if span]
        moves = sum(kind in MOVES for kind in varying)
        if self._base == "absolute" and sum(map(is_target, varying)) >= moves:
            kinds = [
                "state_change" if kind == "state" and column not in self._given else kind
                for column, kind in enumerate(kinds)
            ]
        return tuple(kinds)

    def _contradictions(self) -> Iterator[Doubt]:
        """What holds even against a kind that is given."""
        values = self._values
        fitting = {
            "quaternion": ("quaternion", "quaternion_wxyz", "relative_quaternion"),
            "relative_angle": ("relative_angle", "angle"),
        }
        for kind, columns in groups([self._shown.get(c, "") for c in range(len(self.kinds))]):
            if kind and any(self.kinds[c] not in fitting.get(kind, (kind,)) for c in columns):
                yield Doubt(columns, DESCRIPTIONS[kind], kind)
        for kind, columns in groups(self.kinds):
            column = columns[0]
            if "quaternion" in kind:
                worst = max(values.lengths(columns), key=lambda length: abs(length - 1))
                if abs(worst - 1) > 5 * UNIT:
                    cause = f"no quaternion in a row where their length is {worst:.3g}, and not 1"
                    yield Doubt(columns, cause, "position")
            elif column in self._shown:
                continue
            elif kind in MOVES and self._is_gripper(column):
                yield Doubt(columns, DESCRIPTIONS["state"], "state")
            elif kind == "angle" and values.reach[column] > math.tau and values.leaps(column):
                yield Doubt(columns, "steps too large for an angle in radians", "degrees")
            elif kind in ("position", "angle", "degrees") and (turn := values.other_period(column)):
                yield Doubt(columns, f"values that wrap every {turn} or so", f"angle_{turn}")

    def _open_questions(self) -> Iterator[Doubt]:
        """What naming a column's kind settles."""
        values = self._values
        unsure = [
            column
            for column, span in enumerate(values.span)
            if span and column not in self._given and self.kinds[column] not in STATES
        ]
        targets = [c for c in unsure if is_target(self.kinds[c])]
        # The commonest form of moves is six values within ±1 for each gripper.
        is_usual_form = (
            len(targets) == 6 * self.kinds.count("state_change") and values.reach.max() <= 1
        )
        if (
            targets
            and all(map(values.is_centred, targets))
            and (is_usual_form or 2 * sum(map(values.looks_like_moves, targets)) >= len(targets))
            and all(self._shown.get(c) in (None, "relative_angle") for c in targets)
        ):
            yield Doubt(targets, "values that scatter about 0, as moves do", "relative")
        moves = [c for c in unsure if self.kinds[c] == "relative" and c not in self._shown]
        unnamed = [c for c in moves if self._named[c] != "relative"]
        if named := [c for c in unnamed if re.search(NAMED_TARGET, _words(self._names[c]))]:
            yield Doubt(named, f"targets, by the name {self._names[named[0]]!r}", "position")
        far = list(filter(values.drifts, moves))
        if far := far if far == moves else list(filter(values.avoids_zero, far)):
            yield Doubt(far, "values that stay on one side of 0, as targets do", "position")
        for column in unnamed:
            others = [values.reach[c] for c in moves if c != column and not values.has_one_sign(c)]
            if column in far or not others:
                continue
            is_bounded = values.has_one_sign(column) or values.has_unit_range(column)
            if is_bounded and (values.reach[column] > 3 * max(others) or values.switches(column)):
                cause = f"values from {values.low[column]:.3g} to {values.high[column]:.3g}"
                yield Doubt([column], f"{cause}, as a gripper's opening might be", "state")

    def advice(self) -> str:
        """The doubts, and the params that settle them either way."""
        other: Base = "relative" if self._base == "absolute" else "absolute"
        likely = {c: doubt.kind for doubt in reversed(self.doubts) for c in doubt.columns}
        as_read = {column: self.kinds[column] for column in likely}
        fits_other = (
            self._given.keys().isdisjoint(likely)
            and "relative" not in (self._named[column] for column in likely)
            and any(is_target(kind) != is_target(as_read[c]) for c, kind in likely.items())
        )
        first = _setting(self._given | likely)
        if fits_other:
            varying = zip(self.kinds, self._values.span, strict=True)
            rest = [c for c, (k, span) in enumerate(varying) if span and k not in STATES]
            only_some = f" if the other columns are alike, and otherwise {first}"
            first = f"`kind: {other}`{only_some * (not likely.keys() >= set(rest))}"
        is_contradicted = any(self._contradictions())
        second = "`check: false`" if is_contradicted else _setting(self._given | as_read)
        return (
            f"{'; '.join(map(str, self.doubts))}. Under cdlam.actions, write {first}. To take them "
            f"as {' and '.join(dict.fromkeys(as_read.values()))} all the same, write {second}."
        )


def with_wraps(kinds: Sequence[str], actions: np.ndarray) -> list[str]:
    """The kinds for new actions (T, A). An angle that had never wrapped passed for a position."""
    values = Evidence([actions])
    return [
        (_wrapping(values, column) or kind) if kind == "position" else kind
        for column, kind in enumerate(kinds)
    ]
