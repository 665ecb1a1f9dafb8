"""The foreground of a clip's first frame, and the signs that a mask is not the foreground."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain

import cv2
import numpy as np

from worldloom.evaluation.fdce.masks import resized_masks, spread_points
from worldloom.evaluation.fdce.saliency import ClipMotion, clip_motion
from worldloom.evaluation.fdce.sam2 import Embedding, Sam2
from worldloom.evaluation.fdce.sam2_config import Prompt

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

SPREAD_PROMPTS = 8
LEVELS = (0.45, 0.65, 0.8)  # of saliency, at which its two largest regions become prompts
MIN_GAIN = 1.05  # in fit, for a further outline to be joined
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


@dataclass(frozen=True)
class _Outline:
    """SAM's `logits`, their `mask` at the motion's size, and a `quality` in 0..1."""

    logits: np.ndarray
    mask: np.ndarray
    quality: float


def _outlines(
    sam: Sam2, embedding: Embedding, prompts: list[Prompt], size: tuple[int, ...]
) -> Iterator[_Outline]:
    """Quality is the IoU that SAM expects, times how little the mask depends on its threshold."""
    if not prompts:
        return
    scale = np.divide(embedding.frame_size, size)[::-1]
    with sam.hardware.autocast():
        found = sam.decode(embedding, [prompt.scaled(*scale) for prompt in prompts])
    for logits, iou in zip(*(part.flatten(0, 1).cpu().numpy() for part in found), strict=True):
        mask = cv2.resize(logits, size[::-1]) > 0
        if mask.any():
            yield _Outline(logits, mask, iou * (logits > 1).sum() / (logits > -1).sum())


def _regions(mask: np.ndarray, count: int) -> list[np.ndarray]:
    """The largest connected regions."""
    opened = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3)))
    _, labels, stats, _ = cv2.connectedComponentsWithStats(opened)
    return [labels == 1 + index for index in np.argsort(-stats[1:, cv2.CC_STAT_AREA])[:count]]


def _grown(mask: np.ndarray, pixels: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * pixels + 1,) * 2)) > 0


def _points(mask: np.ndarray, count: int) -> list[Prompt]:
    return [Prompt(points=(point,)) for point in spread_points(mask, count).tolist()]


def _mover_prompts(saliency: np.ndarray) -> list[Prompt]:
    prompts = _points(saliency > 0.5, SPREAD_PROMPTS)
    for level in LEVELS:
        for region in _regions(saliency > level, 2):
            x, y, width, height = cv2.boundingRect(region.astype(np.uint8))
            prompts.append(Prompt(box=(x, y, x + width, y + height)))
            prompts += _points(region, 1) if level > 0.5 else []
    return prompts


def _fit(mask: np.ndarray, energy: np.ndarray) -> float:
    """Soft IoU with the motion. Water and walls lose: they move as what is around them does, and
    run along the picture's edge."""
    inside = energy[mask].sum()
    iou = inside / (energy.sum() + mask.sum() - inside)
    around = energy[_grown(mask, 9) & ~mask]
    contrast = 1 - around.mean() / (inside / mask.sum() + 1e-6) if around.size else 0
    on_edge = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]]).mean()
    return float(iou * max(0.05, contrast) ** 0.5 * max(0.05, 1 - 2 * on_edge))


def _main_mover(outlines: list[_Outline], energy: np.ndarray) -> list[_Outline]:
    """The outline that best fits the motion, and those that touch it and fit better with it."""
    if not outlines:
        return []
    chosen = [max(outlines, key=lambda outline: outline.quality * _fit(outline.mask, energy))]
    mask = chosen[0].mask
    good = [outline for outline in outlines if outline.quality >= 0.7 * chosen[0].quality]
    while True:
        beside = _grown(mask, 2) & ~mask
        fits = [_fit(mask | o.mask, energy) if (o.mask & beside).any() else 0 for o in good]
        if max(fits, default=0) <= MIN_GAIN * _fit(mask, energy):
            return chosen
        chosen.append(good[np.argmax(fits)])
        mask = mask | chosen[-1].mask


def _handled(
    sam: Sam2, embedding: Embedding, motion: ClipMotion, mover: np.ndarray
) -> list[_Outline]:
    """Objects that rest at first, and whose place is empty at the end."""
    if not len(motion.later):
        return []
    differences = np.abs(motion.later - motion.first).max(3)
    changed = np.stack([cv2.blur(difference, (3, 3)) > CHANGED for difference in differences])
    regions = _regions(changed[-2:].all(0) & ~_grown(mover, 2), 6)
    prompts = [
        prompt
        for region in regions
        if region.mean() > HANDLED_AREA[0] / 2
        for prompt in _points(region, min(6, 1 + region.sum() // 150))
    ]

    def is_taken(mask: np.ndarray) -> bool:
        if not HANDLED_AREA[0] < mask.mean() < HANDLED_AREA[1] or mover[mask].mean() > 0.3:
            return False
        inside = changed[:, mask].mean(1)
        around = changed[:, _grown(mask, 5) & ~_grown(mask, 1)].mean(1)
        alone = (inside - around)[len(inside) // 3 :].max()
        gone = inside[-2:].min() > MIN_GONE and alone > MIN_GONE_ALONE
        return gone and not is_shadow(mask, motion.first, motion.later[-2:])

    outlines = _outlines(sam, embedding, prompts[:16], mover.shape)
    return [o for o in outlines if o.quality > MIN_QUALITY and is_taken(o.mask)]


def _joined(outlines: list[_Outline], size: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(size, bool)
    for outline in outlines:
        mask |= cv2.resize(outline.logits, size[::-1]) > 0
    return mask


def first_mask(frames: Iterable[np.ndarray], length: int, sam: Sam2) -> FirstMask:
    """From `length` RGB frames (H, W, 3), which are read one at a time."""
    remaining = iter(frames)
    first = next(remaining)
    size = first.shape[:2]
    motion = clip_motion(chain([first], remaining), length)
    if not motion.saliency.any():
        return FirstMask(np.zeros(size, bool), [])
    with sam.hardware.autocast():
        embedding = sam.embed(first)
    energy = motion.saliency**2
    outlines = _outlines(sam, embedding, _mover_prompts(motion.saliency), energy.shape)
    mover = _main_mover(list(outlines), energy)
    small = _joined(mover, energy.shape)
    handled = _handled(sam, embedding, motion, small)
    warnings = []
    if is_shadow(small, motion.first, motion.later):
        if handled:
            mover = []
        else:
            warnings.append(SHADOW)
    mask = _joined(mover + handled, size)
    if not handled and energy[small].sum() < MIN_COVERED * energy.sum():
        warnings.append(MISSES_MOTION)
    if not handled and motion.strength < MIN_STRENGTH:
        warnings.append(FAINT)
    return FirstMask(mask if mask.any() else resized_masks(energy[None] > 0.25, size)[0], warnings)
