"""Each clip's foreground and seeds, in the reference and in a model's video."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING

import cv2
import numpy as np

from worldloom.cli.scoring.episodes import Episode
from worldloom.cli.scoring.footage import Footage
from worldloom.cli.scoring.framing import is_blank, signature
from worldloom.cli.scoring.given_masks import GivenMasks
from worldloom.motion.flow import scaled_within
from worldloom.motion.mask_doubts import shape_doubts
from worldloom.motion.seeds import seed_points
from worldloom.pipeline.errors import WorldloomError

if TYPE_CHECKING:
    from worldloom.motion.sam2 import Sam2

GIVEN = "given"
AUTOMATIC = "automatic"
STILL = "whole frame"
NOTHING_MOVES = "is the whole frame, as nothing moves"
# Two first frames show the foreground in one place if, at this shorter side, its pixels differ by
# less than this many grey levels. Compression and an autoencoder's blur stay well under it.
COARSE_SIDE = 64
SAME_START = 15
SAME_SCENE = 0.4  # a correlation of signatures


@dataclass(frozen=True)
class Foreground:
    """The mask is held as a PNG's bytes, since a benchmark has thousands."""

    png: np.ndarray
    seeds: np.ndarray
    source: str
    doubts: str

    @classmethod
    def of(
        cls, frame: np.ndarray, mask: np.ndarray, source: str, doubts: list[str]
    ) -> "Foreground":
        png = cv2.imencode(".png", 255 * mask.astype(np.uint8))[1]
        return cls(png, seed_points(frame, mask), source, "; ".join(doubts))

    def mask(self) -> np.ndarray:
        return np.asarray(cv2.imdecode(self.png, cv2.IMREAD_GRAYSCALE)) > 0


@cache
def _sam(model: str | None) -> "Sam2":
    from worldloom.motion.sam2 import Sam2
    from worldloom.motion.sam2_config import Sam2Config
    from worldloom.training.hardware import Hardware

    return Sam2(Sam2Config(model=model) if model else Sam2Config(), Hardware())


def _segmented(frames: Iterator[np.ndarray], length: int, sam: str | None) -> Foreground:
    from worldloom.motion.first_mask import first_mask

    first = next(frames)
    found = first_mask(chain([first], frames), length, _sam(sam))
    if not found.mask.any():
        return Foreground.of(first, ~found.mask, STILL, [NOTHING_MOVES])
    return Foreground.of(first, found.mask, AUTOMATIC, found.doubts + shape_doubts(found.mask))


def reference_foregrounds(episode: Episode, given: GivenMasks, sam: str | None) -> list[Foreground]:
    found = []
    windows = episode.reference.windows(episode.starts)
    for start, frames in zip(episode.starts, windows, strict=True):
        if (mask := given.of(episode, start)) is None:
            found.append(_segmented(frames, episode.clip_length, sam))
        else:
            found.append(Foreground.of(next(frames), mask, GIVEN, shape_doubts(mask)))
    return found


def _mismatch(first: np.ndarray, other: np.ndarray, mask: np.ndarray) -> float:
    ours, theirs, weights = (
        scaled_within(image.astype(np.float32), COARSE_SIDE, COARSE_SIDE)
        for image in (first, other, mask)
    )
    return float(np.average(np.abs(ours - theirs).mean(2), weights=weights + 1e-9))


def _begins_elsewhere(episode: Episode, video: Footage, given: GivenMasks) -> bool:
    """In another scene, or with a given foreground out of place, where its seeds would miss it."""
    true, first = next(episode.reference.frames()), next(video.frames())
    if is_blank(first) or is_blank(true):  # a model that fails outright is charged for it
        return False
    if signature(true) @ signature(first) < SAME_SCENE:
        return True
    if (mask := given.of(episode, 0)) is None:
        return False
    (mean, deviation), (true_mean, true_deviation) = map(cv2.meanStdDev, (first, true))
    recoloured = (first - mean.T) * (true_deviation / np.maximum(deviation, 1)).T + true_mean.T
    return min(_mismatch(true, other, mask) for other in (first, recoloured)) > 2 * SAME_START


def check_starts(episodes: list[Episode], model: int, given: GivenMasks) -> list[str]:
    """Refuses a model if most of its videos begin unlike their references, and warns of a few."""
    unlike = [e for e in episodes if _begins_elsewhere(e, e.generated[model], given)]
    if not unlike:
        return []
    found = (
        f"{unlike[0].generated[model].path} does not begin as {unlike[0].reference.path} does "
        f"({len(unlike)} of {len(episodes)} video(s))."
    )
    if 2 * len(unlike) > len(episodes):
        raise WorldloomError(
            f"{found} See that they belong together, and give --crop or --offset N if they do. "
            "--offset 0 scores them as they are."
        )
    return [f"{found} They are scored as they are."]


def own_foregrounds(
    episode: Episode, video: Footage, shared: list[Foreground], sam: str | None
) -> list[Foreground | None]:
    """A model's own foreground where it starts from another picture or the reference is still,
    and something moves in it. Elsewhere None: it shares the reference's."""
    found: list[Foreground | None] = [None] * len(shared)
    if all(foreground.source == GIVEN for foreground in shared):
        return found
    windows = (side.windows(episode.starts) for side in (episode.reference, video))
    for index, (foreground, true, frames) in enumerate(zip(shared, *windows, strict=True)):
        first = next(frames)
        if foreground.source == STILL or (
            foreground.source == AUTOMATIC
            and _mismatch(next(true), first, foreground.mask()) >= SAME_START
        ):
            own = _segmented(chain([first], frames), episode.clip_length, sam)
            found[index] = own if own.source == AUTOMATIC else None
    return found
