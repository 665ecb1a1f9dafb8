"""Whether a camera is fixed, moves freely, or rides on a robot's wrist, from its pictures alone."""

from collections.abc import Iterable
from itertools import islice
from typing import Literal, NamedTuple

import cv2
import numpy as np

from worldloom.data.store.sequences import SequenceStore, evenly_spread

Mount = Literal["fixed", "moving", "wrist"]
IN_WORDS: dict[Mount, str] = {
    "fixed": "fixed",
    "moving": "moving, with nothing that stays in view",
    "wrist": "on a wrist: the scene moves, and a part at the picture's edge stays",
}

VIDEOS, FRAMES = 24, 400  # that are looked at, at most
SIDE, CELLS = 64, 16
GAP = 0.3  # seconds between the frames that are compared
DETAIL = 6  # grey levels: a cell with less is plain, and one that changes by less has not changed
# The camera moves if this share of the cells with detail change, in this share of the pairs.
MOVING_CELLS, MOVING_PAIRS = 0.6, 0.3
# A part rides with it if it changes this much less often than most cells, and has such an area.
STAYS, AREA = 0.55, (0.04, 0.6)


class Camera(NamedTuple):
    """`staying` (CELLS, CELLS) in 0..1 is highest on what moves with the camera."""

    mount: Mount
    staying: np.ndarray


def _changes(frames: Iterable[np.ndarray], fps: float) -> np.ndarray:
    """(pairs, 2, CELLS, CELLS): the cells that change other than in exposure, and have detail."""
    small = [
        cv2.resize(np.ascontiguousarray(frame), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
        for frame in islice(frames, 0, FRAMES, max(1, round(GAP * fps)))
    ]
    details = np.stack([image.astype(np.float32) - cv2.blur(image, (9, 9)) for image in small])
    levels = np.abs(np.stack([np.diff(details, axis=0), details[:-1]], 1)).max(-1)
    return levels.reshape(-1, 2, *(CELLS, SIDE // CELLS) * 2).mean((3, 5)) > DETAIL


def camera_of(videos: Iterable[tuple[Iterable[np.ndarray], float]]) -> Camera:
    """From some videos of one source, each as its RGB frames and their rate."""
    changes, detailed = np.concatenate([_changes(*video) for video in videos]).swapaxes(0, 1)
    moving = changes[(changes & detailed).sum((1, 2)) > MOVING_CELLS * detailed.sum((1, 2))]
    if not len(moving):
        return Camera("fixed", np.ones((CELLS, CELLS), np.float32))
    often = moving.mean(0) / max(np.quantile(moving.mean(0), 0.75), 1e-6)
    _, regions = cv2.connectedComponents((often < STAYS).astype(np.uint8), connectivity=4)
    at_edge = np.r_[regions[0], regions[-1], regions[:, 0], regions[:, -1]]
    areas = np.bincount(regions.ravel()) * np.isin(range(regions.max() + 1), at_edge[at_edge > 0])
    part = (regions == areas.argmax()) & areas.any()
    staying = ((1 - often).clip(0) * (part if part.any() else 1)).astype(np.float32)
    # Under a fixed camera, a mover over plain ground is all the detail, but covers little.
    if len(moving) < MOVING_PAIRS * len(changes) or np.median(moving.mean(0)) < MOVING_PAIRS:
        return Camera("fixed", staying)
    return Camera("wrist" if AREA[0] < part.mean() < AREA[1] else "moving", staying)


def some_of(names: list[str]) -> list[str]:
    return evenly_spread(names, VIDEOS)


def on_wrist(videos: SequenceStore, name: str) -> bool:
    """Whether a gathered video is from a wrist camera, whose own motion is then the action."""
    return name.partition("/")[0] in videos.details.get("grippers", ())
