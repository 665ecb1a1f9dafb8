"""The foreground of a clip's first frame, and the signs that a mask is not the foreground."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING

import cv2
import numpy as np

from worldloom.evaluation.fdce.masks import grown, largest_regions
from worldloom.evaluation.fdce.outlines import Outline, joined, point_prompts
from worldloom.evaluation.fdce.saliency import ClipMotion, clip_motion

if TYPE_CHECKING:  # scoring with given masks imports no torch
    from worldloom.evaluation.fdce.segmenter import SeenFrame, Segmenter

SHADOW = "may be a shadow"
MISSES_MOTION = "misses most of the motion"
FAINT = "rests on faint motion"
SLIVER = "is a sliver"
TOO_LARGE = "covers most of the frame"

MIN_THICKNESS = 0.04  # of the frame's shorter side
MAX_AREA = 0.6
# A shadow takes between these shares of the light, in log units, and evenly.
DARKENING = (0.1, 1.6)
UNEVENNESS = 0.35
SHADED_SHARE = 0.6

MIN_STRENGTH = 0.45  # errors of flow under a panning camera reach 0.4
MIN_COVERED = 0.1  # of the motion
CHANGED = 20  # grey levels
# A handled object: its share of the frame; how much of its place has changed by the end; and how
# much more of it than of its surroundings, which an arm that only covers it would change too.
HANDLED_AREA = (0.0008, 0.15)
MIN_GONE = 0.85
MIN_GONE_ALONE = 0.55
MIN_QUALITY = 0.6


def is_shadow(mask: np.ndarray, first: np.ndarray, later: np.ndarray) -> bool:
    """Whether a mask (h, w) of the `first` frame is only a darker version of what `later` frames
    (n, h, w, 3) show there. A grey object on a plain white ground looks the same."""
    inner = cv2.erode(mask.astype(np.uint8), np.ones((3, 3))) > 0
    if not (len(later) and inner.any()):
        return False
    by_channel = np.log((np.median(later[:, inner], 0) + 4) / (first[inner] + 4.0))
    darkening = by_channel.mean(1)
    same_hue = np.ptp(by_channel, axis=1) < 0.1 + 0.25 * darkening
    even = np.abs(darkening - np.median(darkening)) < UNEVENNESS
    shaded = (darkening > DARKENING[0]) & (darkening < DARKENING[1]) & same_hue & even
    return bool(shaded.mean() > SHADED_SHARE)


def shape_warnings(mask: np.ndarray) -> list[str]:
    depth = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3).max()
    found = {SLIVER: 2 * depth < MIN_THICKNESS * min(mask.shape), TOO_LARGE: mask.mean() > MAX_AREA}
    return [warning for warning, holds in found.items() if holds]


@dataclass(frozen=True)
class FirstMask:
    """`mask` (H, W) bool is empty if nothing moves. `warnings` are reasons to look at it."""

    mask: np.ndarray
    warnings: list[str]


def _handled(seen: "SeenFrame", motion: ClipMotion, mover: np.ndarray) -> list[Outline]:
    """Objects that rest at first, and whose place is empty at the end."""
    if not len(motion.later):
        return []
    differences = np.abs(motion.later - motion.first).max(3)
    changed = np.stack([cv2.blur(difference, (3, 3)) > CHANGED for difference in differences])
    regions = largest_regions(changed[-2:].all(0) & ~grown(mover, 2), 6)
    prompts = [
        prompt
        for region in regions
        if region.mean() > HANDLED_AREA[0] / 2
        for prompt in point_prompts(region, min(6, 1 + region.sum() // 150))
    ]

    def is_taken(mask: np.ndarray) -> bool:
        if not HANDLED_AREA[0] < mask.mean() < HANDLED_AREA[1] or mover[mask].mean() > 0.3:
            return False
        inside = changed[:, mask].mean(1)
        around = changed[:, grown(mask, 5) & ~grown(mask, 1)].mean(1)
        alone = (inside - around)[len(inside) // 3 :].max()
        gone = inside[-2:].min() > MIN_GONE and alone > MIN_GONE_ALONE
        return gone and not is_shadow(mask, motion.first, motion.later[-2:])

    outlines = seen.outlines(prompts[:16], mover.shape)
    return [o for o in outlines if o.quality > MIN_QUALITY and is_taken(o.mask)]


def first_mask(frames: Iterable[np.ndarray], length: int, segmenter: "Segmenter") -> FirstMask:
    """From `length` RGB frames (H, W, 3), which are read one at a time."""
    remaining = iter(frames)
    first = next(remaining)
    size = first.shape[:2]
    motion = clip_motion(chain([first], remaining), length)
    if not motion.saliency.any():
        return FirstMask(np.zeros(size, bool), [])
    seen = segmenter.see(first)
    mover = seen.mover(motion.saliency)
    small = joined(mover, motion.saliency.shape)
    # An arm that is not yet in view casts one. The outline is then of it, or of what it falls on.
    shadow = any(is_shadow(m, motion.first, motion.later) for m in (small, motion.saliency > 0.7))
    if handled := _handled(seen, motion, small):
        return FirstMask(joined(handled if shadow else mover + handled, size), [])
    energy = motion.saliency**2
    doubts = {
        SHADOW: shadow,
        MISSES_MOTION: energy[small].sum() < MIN_COVERED * energy.sum(),
        FAINT: motion.strength < MIN_STRENGTH,
    }
    return FirstMask(joined(mover, size), [doubt for doubt, holds in doubts.items() if holds])
