"""Frame rates, and placing a video's frames on an even grid of times.

A constant rate keeps every frame once, however its timestamps are rounded or jittered. At a
variable rate, a frame is repeated for as long as a player would show it.
"""

from dataclasses import dataclass

import numpy as np

SHORTEST_STEP = 1 / 125  # seconds. Frames that come closer are a burst, and do not set the rate.
GIF_TICK = 0.01  # seconds
EARLY = 0.4  # of a step: how much earlier than its nearest place a frame may count as being

SAME_RATE = 1.25  # the ratio within which two rates count as one


@dataclass(frozen=True, eq=False)
class Timeline:
    """Frame k of the grid is at k / `fps` seconds, and is the stored frame `shown[k]`.

    `stamps` (N,) are the stored frames' seconds on the file's own clock, and `shown` is None where
    the grid is those frames. `jumps` counts the leaps of that clock which were left out.
    """

    fps: float
    stamps: np.ndarray
    shown: np.ndarray | None = None
    jumps: int = 0

    def __len__(self) -> int:
        return len(self.stamps if self.shown is None else self.shown)

    def seconds_at(self, stored: float) -> float:
        """When the stored frame of this number is first shown."""
        if self.shown is None:
            return stored / self.fps
        beyond = max(0, stored - len(self.stamps))
        return float(np.searchsorted(self.shown, stored) + beyond) / self.fps

    def placed(self, rows: np.ndarray) -> np.ndarray:
        """Rows (N, ...) of the stored frames, as rows of the grid. Others are left as they are."""
        if self.shown is None or rows.shape[:1] != self.stamps.shape:
            return rows
        return rows[self.shown]


def _fastest_rate(gaps: np.ndarray) -> float:
    """That of the quickest frames, if they are a tenth of all. It is never below the mean rate."""
    slow = gaps[gaps >= SHORTEST_STEP]
    step = np.quantile(slow, 0.1, method="lower") if slow.size else gaps.mean()
    alike = slow[(slow > step / 1.5) & (slow < step * 1.5)]
    return float(1 / min(alike.mean() if alike.size else step, gaps.mean()))


def _single_delay(delays: np.ndarray) -> float:
    """That of an animation's frames before any were merged. A tiny common divisor is rounding."""
    common = np.gcd.reduce(np.rint(delays * 1000).astype(int)) / 1000
    return float(common if common > 3.5 * GIF_TICK else delays.min())


def _rounded(steps: float, seconds: float, stated: float, jitter: float) -> float:
    """The rate of `steps` in `seconds`, or a rounder one that would make about as many."""
    for rate, slack in ((stated, 0.25 + 2 * jitter), (round(steps / seconds), 2 * jitter)):
        if abs(rate * seconds - steps) <= min(slack, steps / 4):
            return float(rate)
    return float(f"{steps / seconds:.9g}")


def even_rate(gaps: np.ndarray, stated: float, is_exact: bool) -> tuple[float, bool]:
    """The grid's rate, and whether it is the frames' own, from the seconds between frames.

    `is_exact` says that these are an animation's delays, which are rounded but never jitter.
    """
    seconds = float(gaps.sum())
    if is_exact and abs(stated * gaps.mean() - 1) > 5e-4:
        stated = 0  # FFmpeg guessed it

    def errors(steps: np.ndarray) -> np.ndarray:
        return gaps * steps.sum() / seconds - steps

    def jitter(steps: np.ndarray) -> float:
        """How far a frame strays, in steps, if each gap counts as this many."""
        return float(np.abs(errors(steps).cumsum()).max())

    usual = _single_delay(gaps) if is_exact else np.quantile(gaps, 0.5, method="higher")
    steps = np.rint(gaps / usual) if usual > SHORTEST_STEP / 4 else np.zeros_like(gaps)
    is_rounding = is_exact and np.ptp(gaps) < 1.5 * GIF_TICK
    has_holes = steps.min() >= 1 and steps.max() >= 2 and not is_rounding
    if (
        has_holes
        and np.abs(errors(steps)).max() < (0.3 if is_exact else 0.15)
        and jitter(steps) < 0.5
    ):
        return _rounded(steps.sum(), seconds, stated, min(jitter(steps), 0.1)), False
    if (strays := jitter(np.ones_like(gaps))) < 1:
        return _rounded(len(gaps), seconds, stated, strays), True
    count = _fastest_rate(gaps) * seconds
    return _rounded(count, seconds, stated, count / 40), False


def shown_frames(times: np.ndarray, end: float, fps: float) -> np.ndarray:
    """The stored frame at each time of the grid, for frames at `times` (N,) from 0 to `end`."""
    order = np.arange(len(times))
    # Of two jittered frames that round to one place, the second takes the next if it is near that.
    in_turn = np.maximum.accumulate(np.rint(times * fps) - order) + order
    places = np.minimum(in_turn, np.rint(times * fps + EARLY))
    shown = np.searchsorted(places, np.arange(max(places[-1] + 1, round(end * fps))), "right") - 1
    shown[0] = 0
    return shown


def stride_for(fps: float, wanted: float | None) -> int:
    """The k for which every k-th frame comes nearest to the `wanted` rate."""
    return max(1, round(fps / wanted)) if wanted else 1


def rates_differ(one: float | None, other: float | None) -> bool:
    return bool(one and other and max(one / other, other / one) > SAME_RATE)
