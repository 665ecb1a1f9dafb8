"""Masks of the body and what it handles: outlines on keyframes, and optical flow between them."""

from collections.abc import Iterable, Iterator
from itertools import islice

import cv2
import numpy as np

from worldloom.evaluation.fdce.flow import (
    camera_flow,
    flow,
    grey,
    mismatch,
    pulled_back,
    scaled_within,
)
from worldloom.evaluation.fdce.masks import overlap
from worldloom.evaluation.fdce.motion import changed_pixels
from worldloom.evaluation.fdce.outlines import Outline, joined
from worldloom.evaluation.fdce.saliency import SIDE, clip_motion
from worldloom.evaluation.fdce.sam2_config import Prompt
from worldloom.evaluation.fdce.segmenter import Segmenter

FLOW_SIDES = (96, 256)  # the shorter side at which masks are carried, at least and at most
MATCH_ERROR = 20  # grey levels
LEAST_CHANGE = 0.1  # of a mover's pixels
SAME_OBJECT = 0.5  # an IoU


def _carried(mask: np.ndarray, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """A `mask` on one grey frame, moved to the `target`."""
    back = flow(target, source)
    by_flow, by_camera = (mismatch(target, source, way, 3) for way in (back, camera_flow(back)))
    # Flow spills over the ground that a mover uncovers. That ground matches neither way of moving.
    follows = (by_flow < by_camera + MATCH_ERROR / 2) & (by_flow < MATCH_ERROR)
    return follows & (pulled_back(mask.astype(np.float32), back) > 0.5)


def motion_around(frames: list[np.ndarray], key: int) -> np.ndarray:
    """(h, w) in 0..1: what moves in one of the frames, on its way to the last and to the first.

    Flow spills ahead of a mover on one way and behind it on the other, so both must agree.
    """
    ways = [clip_motion(way, len(way), 0).saliency for way in (frames[key:], frames[key::-1])]
    return np.min([way for way in ways if way.any()] or ways, 0)


def _mover(frames: list[np.ndarray], key: int, segmenter: Segmenter) -> list[Outline]:
    """In one of the frames. Flow finds motion in noise too, so some of its pixels must change."""
    seen = np.stack([scaled_within(frames[time], SIDE, SIDE) for time in (0, key, -1)])
    changed = changed_pixels(seen).max(0)
    if not (changed.any() and (motion := motion_around(frames, key)).any()):
        return []
    outlines = segmenter.see(frames[key]).mover(motion)
    mask = joined(outlines, changed.shape)
    return outlines if changed[mask].sum() > LEAST_CHANGE * mask.sum() else []


def foreground_masks(
    frames: Iterable[np.ndarray],
    segmenter: Segmenter,
    keyframe_every: int,
    prompt: Prompt | None = None,
    gripper: np.ndarray | None = None,
) -> Iterator[np.ndarray]:
    """Masks (n, h, w) bool, a stretch of RGB frames at a time, at the size that flow is found at.

    Without a `prompt` for the first frame, the mover is sought in the middle of each stretch.
    With one, or where nothing moves, the last stretch's mask is followed. To a wrist camera all
    but the `gripper` moves, so a map of where that stays takes the place of the motion.
    """
    remaining = iter(frames)
    before: list[np.ndarray] = []  # the last stretch's last frame
    last_mask = np.zeros(0, bool)
    while stretch := list(islice(remaining, keyframe_every)):
        greys = [grey(frame, *FLOW_SIDES) for frame in stretch]
        size = greys[0].shape
        key, outlines = len(stretch) // 2, []
        if not prompt and gripper is not None:
            outlines = segmenter.see(stretch[key]).mover(
                cv2.resize(gripper, size[::-1]), apart=True
            )
        elif not prompt:
            outlines = _mover(before + stretch, len(before) + key, segmenter)
        if before and not outlines:
            key = 0
            if (rough := _carried(last_mask, grey(before[0], *FLOW_SIDES), greys[0])).any():
                outlines = segmenter.see(stretch[0]).fitting(rough)
                if not prompt and overlap(joined(outlines, size), rough) < SAME_OBJECT:
                    outlines = []  # the mover has left, and these are of what it passed over
        elif prompt and not before:
            key = 0
            found = segmenter.see(stretch[0]).outlines([prompt], stretch[0].shape[:2])
            outlines = sorted(found, key=lambda outline: outline.quality)[-1:]
        masks = np.zeros((len(stretch), *size), bool)
        masks[key] = joined(outlines, size)
        for t in range(key + 1, len(stretch)):
            masks[t] = _carried(masks[t - 1], greys[t - 1], greys[t])
        for t in reversed(range(key)):
            masks[t] = _carried(masks[t + 1], greys[t + 1], greys[t])
        before, last_mask = stretch[-1:], masks[-1]
        yield masks
