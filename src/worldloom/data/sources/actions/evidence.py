"""What the values of a source's actions show about their columns."""

import math
from collections.abc import Sequence

import numpy as np

from worldloom.data.sources.actions.kinds import period, turns, wrapped

UNIT = 0.02  # how far rounding or smoothing may take a quaternion's length from 1
FEW_STEPS = 50  # fewer tell nothing about how a column usually moves


def _are_ordinary(sizes: np.ndarray, others: np.ndarray, turn: float) -> bool:
    """Whether steps across a wrap, once it is undone, are small and like the `others`."""
    usual, large = np.quantile(others, [0.5, 0.99]) if others.size else (0, 0)
    return bool(usual < turn / 10 and np.median(sizes) <= min(3 * large + 2e-3 * turn, turn / 8))


class Evidence:
    """Tests of columns, over the episodes' actions, each (T, A) at its recorded rate."""

    def __init__(self, episodes: Sequence[np.ndarray]) -> None:
        self.rows = np.concatenate(episodes)
        is_last = np.zeros(len(self.rows), bool)
        is_last[np.cumsum([len(rows) for rows in episodes]) - 1] = True
        self._starts = np.flatnonzero(~is_last)  # of the steps within an episode
        self.low, self.high = self.rows.min(0), self.rows.max(0)
        self.span = self.high - self.low
        self.reach = np.maximum(self.high, -self.low)

    def _steps(self, column: int) -> np.ndarray:
        return np.diff(self.rows[:, column])[self._starts]

    def _pairs(self, columns: list[int]) -> np.ndarray:
        """(steps, 2, columns): the values before and after each step."""
        values = self.rows[:, columns]
        return np.stack([values[self._starts], values[self._starts + 1]], 1)

    def wraps(self, column: int, kind: str) -> bool:
        """Whether it leaps by a whole turn of this kind of angle, and otherwise goes on."""
        turn = period(kind) or math.inf
        if not 0.75 * turn < self.span[column] <= 1.01 * turn:
            return False
        steps = self._steps(column)
        leaps = np.abs(steps) > 0.75 * turn
        sizes = np.abs(wrapped(steps, turn))
        return bool(leaps.any()) and _are_ordinary(sizes[leaps], sizes[~leaps], turn)

    def leaps(self, column: int) -> bool:
        """Whether it has a step of over half a turn in radians that is not near a whole one."""
        steps = self._steps(column)
        return bool(((np.abs(steps) > math.pi) & (np.abs(wrapped(steps, math.tau)) > 1)).any())

    def other_period(self, column: int) -> int | None:
        """About a whole turn, if it keeps running off one end of its range and in at the other."""
        steps = self._steps(column)
        span = self.span[column]
        leaps = np.flatnonzero(np.abs(steps[1:-1]) > 0.8 * span) + 1
        onward = -np.sign(steps[leaps]) * np.stack([steps[leaps - 1], steps[leaps + 1]]) / span
        runs = ((onward > 1e-3) & (onward < 0.15)).all(0)
        if runs.sum() < 2 or runs.mean() < 0.75:
            return None
        turn = float(np.median(np.abs(steps[leaps]) + span * onward.mean(0)))
        whole = 2 ** max(0, round(math.log2(turn)))  # as an encoder's ticks are, or -1 to 1
        return whole if abs(turn / whole - 1) < 0.02 else max(1, round(turn))

    def lengths(self, columns: list[int]) -> np.ndarray:
        return np.linalg.norm(self.rows[:, columns].astype(float), axis=1)

    def quaternion_error(self, columns: list[int]) -> float:
        """How far four columns' length is from 1, or infinity if they are no quaternion."""
        if self.reach[columns].max() > 1 + UNIT or not self.span[columns].any():
            return math.inf
        values = self.rows[:, columns].astype(float)
        errors = np.abs(self.lengths(columns) - 1)
        whole = errors < UNIT
        if whole.mean() < 0.9 or np.isin(values, (-1, 0, 1)).all():
            return math.inf
        # Nor is a unit vector, such as a rotation matrix's column, beside a small fourth value.
        shorter = (np.abs(self.lengths(part) - 1).mean() for part in (columns[:3], columns[1:]))
        if min(shorter) < 0.5 * errors.mean() - 1e-6:
            return math.inf
        # A gripper at ±1 beside small moves is about 1 long too. But it does not shrink as they
        # grow, and they do not change sign with it.
        main = np.square(values).mean(0).argmax()
        rest = np.square(np.delete(values[whole], main, 1)).sum(1)
        shrinks = np.std(rest + values[whole, main] ** 2) < 0.3 * np.std(rest)
        pairs = self._pairs(columns)
        flips = np.delete(pairs[pairs.prod(1).sum(1) < -0.9], main, 2)
        follow = np.abs(flips.sum(1)).sum() < 0.5 * np.abs(np.diff(flips, axis=1)).sum()
        return float(errors[whole].mean()) if shrinks or follow else math.inf

    def rotation_vector_error(self, columns: list[int]) -> float:
        """The mean turn where three columns leap to the opposite vector, or else infinity."""
        if np.linalg.norm(self.span[columns]) < 5 or self.reach[columns].max() > 1.01 * math.tau:
            return math.inf
        pairs = self._pairs(columns)
        steps = pairs[:, 1] - pairs[:, 0]
        sizes = np.linalg.norm(steps, axis=1)
        leaps = np.abs(sizes - math.tau) < 1
        if not leaps.any():
            return math.inf
        turned = np.linalg.norm(turns("rotation_vector", pairs[leaps]), axis=1)
        as_angles = np.linalg.norm(wrapped(steps[leaps], math.tau), axis=1)
        fits = turned.mean() < 0.5 * as_angles.mean()
        is_vector = fits and _are_ordinary(turned, sizes[~leaps], math.tau)
        return float(turned.mean()) if is_vector else math.inf

    def has_turns_in_it(self, column: int) -> bool:
        """Whether its moves are small but for some of a whole turn, as angles' differences are."""
        sizes = np.abs(self.rows[:, column])
        leaps = np.abs(sizes - math.tau) < 0.5
        are_brief = 2 * (leaps[1:] & leaps[:-1]).sum() < leaps.sum()
        return bool(are_brief and np.median(sizes) < 0.3 and sizes[~leaps].max() < 2)

    def switches(self, column: int) -> bool:
        """Whether it mostly rests at one end of its range or the other, as a gripper does."""
        values = self.rows[:, column]
        near = 0.02 * self.span[column]
        ends = (values <= self.low[column] + near) | (values >= self.high[column] - near)
        moves = np.abs(self._steps(column)) > near
        return bool(ends.mean() >= 0.6 and moves.sum() <= 0.4 * len(moves))

    def has_unit_range(self, column: int) -> bool:
        """Whether it goes from 0 or -1 to 1, or stays at 1 or -1."""
        ends = np.array([self.low[column], self.high[column]])
        return bool((np.abs(ends - [[0, 1], [-1, 1], [1, 1], [-1, -1]]).max(1) < 0.02).any())

    def has_one_sign(self, column: int) -> bool:
        slack = 0.02 * self.reach[column]
        return bool(self.low[column] >= -slack or self.high[column] <= slack)

    def drifts(self, column: int) -> bool:
        """Whether it changes slowly, on one side of 0."""
        steps = self._steps(column)
        size = np.abs(self.rows[:, column]).mean()
        is_slow = len(steps) >= FEW_STEPS and 0 < steps.std() < 0.25 * size
        return bool(is_slow and self.has_one_sign(column))

    def avoids_zero(self, column: int) -> bool:
        """A move does not: it is 0 whenever the robot pauses or turns back."""
        return bool(np.quantile(np.abs(self.rows[:, column]), 0.01) > 0.1 * self.reach[column])

    def is_centred(self, column: int) -> bool:
        values = self.rows[:, column]
        return bool(abs(values.mean()) < 0.75 * values.std())

    def looks_like_moves(self, column: int) -> bool:
        """Whether it is too jerky for a path, or is 0 whenever it rests."""
        values = self.rows[:, column]
        steps = self._steps(column)
        if len(steps) < FEW_STEPS or self.has_one_sign(column):
            return False
        rests = values[self._starts][steps == 0]
        rests_at_zero = (rests == 0).sum() > max(0.05 * len(steps), 0.6 * len(rests))
        return bool(steps.std() > 0.6 * values.std() or rests_at_zero)
