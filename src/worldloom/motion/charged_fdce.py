"""FDCE under a benchmark's rule: the reference alone decides what counts, and a loss is charged.

The paper drops a generated track that is lost, so a video that falls apart can score better.
"""

from dataclasses import dataclass

import numpy as np

from worldloom.motion.fdce import MIN_VISIBLE_SHARE, chamfer

LOST_CHARGE = 0.02  # of the frame's shorter side, for each frame in which a point is lost
# With fewer usable tracks than this, the longest count, if they are seen in enough frames.
FEWEST_TRACKS = 4
FEWEST_FRAMES = 5


@dataclass(frozen=True)
class Charged:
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


def charged_fdce(
    generated: np.ndarray, reference: np.ndarray, side: int, same_seeds: bool = True, given: int = 1
) -> Charged:
    """Of tracks (T, N, 2) and (T, M, 2) with NaN where hidden, in frames of this shorter `side`.

    With the `same_seeds`, a generated track counts where the reference's from that seed does.
    The first `given` frames are not scored, though displacements are still from the very first.
    """
    counted = counted_tracks(predicted(reference, given))
    reference = predicted(reference, given)[:, counted]
    generated = generated[:, counted if same_seeds else np.isfinite(generated[0, :, 0])]
    if not (reference.size and generated.size):
        return Charged(np.nan, np.nan)
    lost = np.isnan(generated[given:, :, 0])
    expected = np.isfinite(reference[1:, :, 0]) if same_seeds else np.ones_like(lost)
    return Charged(
        chamfer(predicted(last_seen(generated), given), reference, LOST_CHARGE * side * lost),
        float(lost[expected].mean()),
    )
