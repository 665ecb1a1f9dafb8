"""Where in a test video its clips start. That depends on the true video alone."""

from collections.abc import Callable, Iterable

import numpy as np

from worldloom.cdlam.corpus import changed_pixels
from worldloom.motion.charged_fdce import FEWEST_TRACKS, charged_fdce, counted_tracks

LEAST_MOTION = 0.25  # pixels of FDCE, which tracks of a still video can reach
TRIED_PER_CLIP = 3  # starts that are tracked, to find one to keep


def spaced(starts: Iterable[int], gap: int, count: int) -> list[int]:
    """The first `count` of the starts that are at least `gap` from those before them."""
    kept: list[int] = []
    for start in starts:
        if len(kept) < count and all(abs(start - other) >= gap for other in kept):
            kept.append(int(start))
    return kept


def clip_gap(horizon: int) -> int:
    """Clips of one video share half their steps at most."""
    return -(-horizon // 2)


def random_starts(frames: int, horizon: int, count: int, rng: np.random.Generator) -> list[int]:
    first = int(rng.integers(frames - horizon))
    others = rng.spawn(1)[0].permutation(frames - horizon)
    return spaced([first, *others], clip_gap(horizon), count)


def _motion(tracks: np.ndarray) -> float:
    """The FDCE of a frozen frame, or 0 if too few points can be followed."""
    if counted_tracks(tracks).sum() < FEWEST_TRACKS:
        return 0
    return charged_fdce(tracks[:1].repeat(len(tracks), 0), tracks, 0).fdce


def moving_starts(
    frames: np.ndarray,
    masks: np.ndarray,
    horizon: int,
    count: int,
    tracks_from: Callable[[int], np.ndarray],
) -> list[int]:
    """Up to `count` starts, and at least one: those whose foreground is followed the furthest.

    Only starts after which many masked pixels change are tracked. A hand that has yet to enter
    cannot be, so a start counts by the share of the window's foreground that is there at first.
    """
    changed = (changed_pixels(frames[: len(masks)]) & masks[:-1]).sum((1, 2))
    areas = masks.sum((1, 2))
    windows = np.lib.stride_tricks.sliding_window_view
    present = areas[:-horizon] / np.maximum(windows(areas, horizon + 1).max(1), 1)
    promise = windows(changed, horizon).sum(1) * present
    order = np.argsort(-promise, kind="stable")
    tried = spaced(order, -(-horizon // 3), TRIED_PER_CLIP * count)
    motions = {start: _motion(tracks_from(start)) for start in tried}
    best = sorted(tried, key=lambda start: -motions[start])
    return spaced(
        [best[0], *(s for s in best if motions[s] > LEAST_MOTION)], clip_gap(horizon), count
    )
