"""FDCE: how far the foreground's motion in one video is from that in another.

The paper drops a generated track that is lost, so a video that falls apart can score better.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from worldloom.pipeline.arrays import as_array
from worldloom.pipeline.errors import WorldloomError

MIN_VISIBLE_SHARE = 0.8

LOST_PENALTY = 0.02  # of the frame's shorter side, for each frame in which a point is lost
# With fewer usable tracks than this, the longest count, if they are seen in enough frames.
FEWEST_TRACKS = 4
FEWEST_FRAMES = 5


def usable(tracks: np.ndarray) -> np.ndarray:
    """Those of the tracks (T, N, 2) that are seen in the first frame, and in most frames."""
    visible = np.isfinite(tracks).all(2)
    return tracks[:, visible[0] & (visible.mean(0) >= MIN_VISIBLE_SHARE)]


def chamfer(generated: np.ndarray, reference: np.ndarray, penalties: np.ndarray) -> float:
    """FDCE's formula on all the tracks. `penalties` (T - 1, N) add to generated ones' costs."""
    ours, theirs = (tracks[1:] - tracks[0] for tracks in (generated, reference))
    costs = np.stack([
        np.nanmean(np.linalg.norm(track[:, None] - theirs, axis=2) + penalty[:, None], 0)
        for track, penalty in zip(ours.swapaxes(0, 1), penalties.T, strict=True)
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


@dataclass(frozen=True)
class PenalisedFdce:
    """`fdce` in pixels, and the share of generated positions that were `lost`, or both NaN."""

    fdce: float
    lost: float


def predicted(tracks: np.ndarray, given: int) -> np.ndarray:
    """Tracks (T, N, 2) in the first frame, and in those after the `given` ones."""
    return np.delete(tracks, np.s_[1:given], 0)


def counted_tracks(reference: np.ndarray) -> np.ndarray:
    """(N,) bool: which of the reference's tracks (T, N, 2) a clip is scored on."""
    visible = np.isfinite(reference[..., 0])
    frames = visible.sum(0) * visible[0]
    fourth_longest = np.sort(frames)[-FEWEST_TRACKS:].min(initial=len(reference))
    enough = frames / len(reference) >= MIN_VISIBLE_SHARE
    return enough | (frames >= max(fourth_longest, FEWEST_FRAMES))


def last_seen(tracks: np.ndarray) -> np.ndarray:
    """Tracks (T, N, 2) in which a lost point stays where it was last seen."""
    times = np.arange(len(tracks))[:, None] * np.isfinite(tracks[..., 0])
    return np.take_along_axis(tracks, np.maximum.accumulate(times)[..., None], 0)


def penalised_fdce(
    generated: np.ndarray, reference: np.ndarray, side: int, same_seeds: bool = True, given: int = 1
) -> PenalisedFdce:
    """Of tracks (T, N, 2) and (T, M, 2) with NaN where hidden, in frames of this shorter `side`.

    With the `same_seeds`, a generated track counts where the reference's from that seed does.
    The first `given` frames are not scored, though displacements are still from the very first.
    """
    counted = counted_tracks(predicted(reference, given))
    reference = predicted(reference, given)[:, counted]
    generated = generated[:, counted if same_seeds else np.isfinite(generated[0, :, 0])]
    if not (reference.size and generated.size):
        return PenalisedFdce(np.nan, np.nan)
    lost = np.isnan(generated[given:, :, 0])
    expected = np.isfinite(reference[1:, :, 0]) if same_seeds else np.ones_like(lost)
    return PenalisedFdce(
        chamfer(predicted(last_seen(generated), given), reference, LOST_PENALTY * side * lost),
        float(lost[expected].mean()),
    )
