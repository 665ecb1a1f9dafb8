"""How far the body, and the thing that it handles, are from their true tracks.

True tracks are (T, N, 2) in pixels, with NaN where a point is hidden.
"""

from collections.abc import Mapping

import numpy as np

from worldloom.motion.charged_fdce import last_seen
from worldloom.motion.colour_search import find_by_colour
from worldloom.motion.tracker import track

PARTS = ("body", "object")
HANDLED_STEPS = 3  # at least, for a thing to count as handled in a clip
SEEN_SHARE = 0.5  # of its points, in the first frame: with fewer, its colours are not known


def part_tracks(truth: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The true tracks of a clip's `body` and of the `object` that is held longest, where the first
    frame shows them. `truth` has the clip's rows of the simulator's `points*`."""
    held = truth["points_held"]
    steps = held[1:].sum(0)
    members = {"body": truth["points_on_body"][0]}
    if steps.max() >= min(HANDLED_STEPS, len(held) - 1):
        members["object"] = (held == held[:, [steps.argmax()]]).all(0)
    tracks = np.where(truth["points_visible"][..., None], truth["points"], np.nan)
    seen = {part: own & truth["points_visible"][0] for part, own in members.items()}
    return {
        part: tracks[:, own].astype(np.float32)
        for part, own in seen.items()
        if own.sum() >= max(1, SEEN_SHARE * members[part].sum())
    }


def _error(found: np.ndarray, true: np.ndarray) -> float:
    distances = np.linalg.norm(found - true, axis=2)[1:]
    return float(np.nanmean(distances)) if np.isfinite(distances).any() else np.nan


def still_error(true: np.ndarray) -> float:
    return _error(true[:1], true)


def part_error(part: str, video: np.ndarray, true: np.ndarray) -> float:
    """The mean distance of a part's points in a video from the true ones. One that is lost stays
    where it was last seen."""
    if part == "body":
        return _error(last_seen(track(video, true[0]).seen()), true)
    shifts = find_by_colour(video, true[0], np.isfinite(true[..., 0]))
    return _error(true[0] + shifts[:, None], true)
