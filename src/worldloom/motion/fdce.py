"""FDCE: how far the foreground's motion in one video is from that in another, in pixels."""

import numpy as np
from numpy.typing import ArrayLike

from worldloom.pipeline.arrays import as_array
from worldloom.pipeline.errors import WorldloomError

MIN_VISIBLE_SHARE = 0.8


def usable(tracks: np.ndarray) -> np.ndarray:
    """Those of the tracks (T, N, 2) that are seen in the first frame, and in most frames."""
    visible = np.isfinite(tracks).all(2)
    return tracks[:, visible[0] & (visible.mean(0) >= MIN_VISIBLE_SHARE)]


def chamfer(generated: np.ndarray, reference: np.ndarray, charges: np.ndarray) -> float:
    """FDCE's formula on all the tracks. `charges` (T - 1, N) add to generated ones' costs."""
    ours, theirs = (tracks[1:] - tracks[0] for tracks in (generated, reference))
    costs = np.stack([
        np.nanmean(np.linalg.norm(track[:, None] - theirs, axis=2) + charge[:, None], 0)
        for track, charge in zip(ours.swapaxes(0, 1), charges.T, strict=True)
    ])  # fmt: skip
    return float(costs.min(1).mean() + costs.min(0).mean()) / 2


def _checked(tracks: ArrayLike, name: str) -> np.ndarray:
    array = as_array(tracks, f"the {name} tracks").astype(float)
    if array.ndim != 3 or array.shape[2] != 2 or len(array) < 2:
        raise WorldloomError(f"the {name} tracks are {array.shape}, not (T, N, 2) with T above 1")
    if not usable(array).size:
        raise WorldloomError(
            f"no {name} track is visible in the first frame and in {MIN_VISIBLE_SHARE:.0%} of "
            "frames"
        )
    return usable(np.where(np.isfinite(array), array, np.nan))


def fdce(generated: ArrayLike, reference: ArrayLike) -> float:
    """The foreground displacement Chamfer error of tracks (T, N, 2) and (T, M, 2), in their units.

    A track's displacement is its position less its first. Two tracks cost the mean distance of
    their displacements over frames 1 to T - 1, and the score is the mean cost of each track's
    nearest partner, averaged over both directions. NaN marks a point that is not visible.
    """
    ours = _checked(generated, "generated")
    theirs = _checked(reference, "reference")
    if len(ours) != len(theirs):
        raise WorldloomError(
            f"the generated tracks have {len(ours)} frames, and the reference tracks {len(theirs)}"
        )
    return chamfer(ours, theirs, np.zeros(ours[1:].shape[:2]))
