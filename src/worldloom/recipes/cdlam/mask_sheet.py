"""A contact sheet of the masks, to look at before anything trains on them."""

from pathlib import Path

import cv2
import numpy as np

from worldloom.data.sources.cameras import on_wrist
from worldloom.data.sources.video import resized
from worldloom.data.store.folders import write_json
from worldloom.data.store.sequences import SequenceStore, evenly_spread
from worldloom.evaluation.fdce.first_mask import MAX_AREA, TOO_LARGE
from worldloom.evaluation.fdce.masks import grown, overlap, resized_masks
from worldloom.evaluation.fdce.motion import changed_pixels

ROWS, COLUMNS, HEIGHT = 16, 8, 128
FRAMES = 400  # of a video that are judged, at most
EMPTY, MISSES, JUMPS = (
    "is nearly always empty",
    "misses most of what changes",
    "jumps between things",
)
STILL = "is of a video in which nothing moves"
MIN_COVERED = 0.15  # of the pixels that change
JUMP, MAX_JUMPS = 0.1, 0.08  # an IoU with the next frame's mask, and the share of steps under it


def doubts(frames: np.ndarray, masks: np.ndarray, wrist: bool) -> list[str]:
    """Why a video's masks (T, H, W) may not be of the body, for its frames (T, H, W, 3)."""
    areas = masks.mean((1, 2))
    changed = changed_pixels(frames)
    near = np.stack([grown(mask, 2) for mask in masks])
    both = (areas[:-1] > 0) & (areas[1:] > 0)
    found = {
        STILL: not changed.any(),
        EMPTY: np.quantile(areas, 0.9) == 0,
        TOO_LARGE: np.median(areas) > MAX_AREA,
        MISSES: not wrist and (changed & near[:-1]).sum() < MIN_COVERED * changed.sum(),
        JUMPS: (both & (overlap(masks[:-1], masks[1:]) < JUMP)).sum() > MAX_JUMPS * len(both),
    }
    return [doubt for doubt, holds in found.items() if holds]


def _strip(frames: np.ndarray, masks: np.ndarray, title: str, doubted: bool) -> np.ndarray:
    size = HEIGHT, round(HEIGHT * frames.shape[2] / frames.shape[1])
    times = np.linspace(0, len(masks) - 1, COLUMNS).astype(int)
    picture = np.hstack([resized(frames[time], size) for time in times])
    mask = np.hstack(list(resized_masks(masks[times], size)))
    picture[mask] = 0.6 * picture[mask] + [0, 102, 0]
    picture[grown(mask, 1) & ~mask] = 0, 255, 0
    strip = np.pad(picture, ((18, 0), (0, 0), (0, 0)))
    colour = (255, 110, 110) if doubted else (255, 255, 255)
    return cv2.putText(
        strip, title, (2, 13), cv2.FONT_HERSHEY_SIMPLEX, 0.45, colour, 1, cv2.LINE_AA
    )


def write_sheet(videos: SequenceStore, masks: SequenceStore, folder: Path) -> None:
    """`masks.png` has up to half its rows for doubtful videos. `masks.json` lists all of those."""

    def read(name: str) -> tuple[np.ndarray, np.ndarray]:
        own = masks.sequence(name, "masks")[:FRAMES]
        return videos.sequence(name, "frames")[: len(own)], own

    found = {name: doubts(*read(name), on_wrist(videos, name)) for name in masks.names()}
    doubtful, others = (
        [name for name in found if bool(found[name]) == is_] for is_ in (True, False)
    )
    shown = doubtful[: max(ROWS // 2, ROWS - len(others))]
    shown += evenly_spread(others, max(1, ROWS - len(shown)))
    strips = [
        _strip(*read(name), f"{name}  {'; '.join(found[name])}", name in doubtful) for name in shown
    ]
    write_json(folder / "masks.json", {name: found[name] for name in doubtful})
    sheet = folder / "masks.png"
    sheet.write_bytes(cv2.imencode(".png", np.vstack(strips)[..., ::-1])[1].tobytes())
    print(f"The masks of {len(doubtful)} of {len(found)} videos are doubtful. Look at {sheet}.")
