"""The reference's tracks, which count only where they repeat under harmless noise."""

from collections.abc import Callable, Iterable, Iterator

import cv2
import numpy as np

from worldloom.evaluation.fdce.flow import scaled_within
from worldloom.evaluation.fdce.tracker import SIDES, Tracks

JPEG_QUALITY = 25  # a lower one takes the pattern out of a dark scene
# In pixels of the size that is tracked, times the root of the frames so far, as errors add up.
# Two passes that have once been FAR_APART are on different things, even where they meet again.
APART, FAR_APART = 0.7, 1.3


def reference_tracks(
    follow: Callable[[Iterator[np.ndarray]], Tracks], frames: Iterable[np.ndarray]
) -> np.ndarray:
    """(T, N, 2) of RGB frames, with NaN where a point is not trusted, or where `follow` puts it
    elsewhere in a compressed copy. The frames are read once, and only that copy is held."""
    jpegs, size = [], (0, 0)

    def copied() -> Iterator[np.ndarray]:
        nonlocal size
        for frame in frames:
            size = frame.shape[1::-1]
            image = cv2.cvtColor(scaled_within(frame, *SIDES), cv2.COLOR_RGB2BGR)
            jpegs.append(cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1])
            yield frame

    first = follow(copied())
    copies = (np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB)) for jpeg in jpegs)
    second = follow(cv2.resize(copy, size, interpolation=cv2.INTER_AREA) for copy in copies)
    scale = np.clip(min(size), *SIDES) / min(size) / np.sqrt(np.arange(len(jpegs)) + 2)
    apart = np.linalg.norm(first.seen() - second.seen(), axis=2) * scale[:, None]
    kept = first.trusted & (apart < APART) & ~np.maximum.accumulate(apart > FAR_APART)
    return np.where(kept[..., None], first.seen(), np.float32("nan"))
