"""Prompts for SAM 2 from a map of saliency, and choosing among the outlines that it gives."""

from typing import NamedTuple

import cv2
import numpy as np

from worldloom.evaluation.fdce.masks import grown, largest_regions, spread_points
from worldloom.evaluation.fdce.sam2_config import Prompt

SPREAD_PROMPTS = 8
LEVELS = (0.2, 0.4, 0.65)  # of saliency, at which its two largest regions become prompts
# A further outline is joined if it has this share of the first one's quality, and gains so in fit.
MIN_QUALITY_SHARE, MIN_GAIN = 0.6, 1.05


class Outline(NamedTuple):
    """SAM's `logits`, their `mask` at the size of the prompts, and a `quality` in 0..1."""

    logits: np.ndarray
    mask: np.ndarray
    quality: float


def joined(outlines: list[Outline], size: tuple[int, ...]) -> np.ndarray:
    mask = np.zeros(size, bool)
    for outline in outlines:
        mask |= cv2.resize(outline.logits, size[::-1]) > 0
    return mask


def point_prompts(mask: np.ndarray, count: int) -> list[Prompt]:
    return [Prompt(points=(point,)) for point in spread_points(mask, count).tolist()]


def salient_prompts(saliency: np.ndarray) -> list[Prompt]:
    prompts = point_prompts(saliency > LEVELS[0], SPREAD_PROMPTS)
    for level in LEVELS:
        for region in largest_regions(saliency > level, 2):
            x, y, width, height = cv2.boundingRect(region.astype(np.uint8))
            prompts.append(Prompt(box=(x, y, x + width, y + height)))
            prompts += point_prompts(region, 1) if level > LEVELS[0] else []
    return list(dict.fromkeys(prompts))


def best_union(outlines: list[Outline], wanted: np.ndarray, apart: bool = False) -> list[Outline]:
    """The outline that best fits a soft mask, and those that touch it and fit better with it.

    One prompt gives one object, and a mover is often two: a hand and what it holds. With `apart`
    they need not touch.
    """
    if not outlines:
        return []
    masks = np.stack([outline.mask for outline in outlines])
    qualities = np.array([outline.quality for outline in outlines])

    def fits(candidates: np.ndarray) -> np.ndarray:
        inside = np.tensordot(candidates, wanted)
        return inside / (wanted.sum() + candidates.sum((-2, -1)) - inside)

    chosen = [(qualities * fits(masks)).argmax()]
    good = qualities >= MIN_QUALITY_SHARE * qualities[chosen[0]]
    for _ in outlines:
        mask = masks[chosen].max(0)
        touching = masks[:, grown(mask, 2) & ~mask].any(1) | apart
        with_each = fits(masks | mask) * good * touching
        if with_each.max() <= MIN_GAIN * fits(mask):
            break
        chosen.append(with_each.argmax())
    return [outlines[index] for index in chosen]
