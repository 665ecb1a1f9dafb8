"""Masks of the body and what it handles: SAM 2 on keyframes, and optical flow between them."""

from collections.abc import Iterable, Iterator
from functools import cache
from itertools import islice

import cv2
import numpy as np

from worldloom.evaluation.fdce.flow import Step, grey, main_mover, pulled_back
from worldloom.evaluation.fdce.masks import overlap, spread_points
from worldloom.evaluation.fdce.sam2 import Sam2
from worldloom.evaluation.fdce.sam2_config import Prompt

FLOW_SIDES = (96, 256)  # the shorter side at which motion is measured, at least and at most
POINT_PROMPTS = 4
MIN_QUALITY = 0.6  # the IoU that SAM expects of a mask
MATCH_ERROR = 20  # grey levels


def snapped(sam: Sam2, frame: np.ndarray, hint: np.ndarray) -> np.ndarray:
    """The union of SAM's masks that best covers a rough `hint`, such as a region of motion.

    One prompt gives one object, and the foreground is often two: a hand and what it holds.
    """
    if not hint.any():
        return hint
    x, y, width, height = cv2.boundingRect(hint.astype(np.uint8))
    prompts = [Prompt(box=(x, y, x + width, y + height))]
    prompts += [Prompt(points=(point,)) for point in spread_points(hint, POINT_PROMPTS).tolist()]
    scale = frame.shape[1] / hint.shape[1], frame.shape[0] / hint.shape[0]
    proposals, quality = sam.propose(
        frame, [prompt.scaled(*scale) for prompt in prompts], hint.shape
    )
    proposals = proposals[quality >= min(MIN_QUALITY, quality.max())]
    mask = np.zeros_like(hint)
    while (fits := overlap(proposals | mask, hint)).max() > overlap(mask, hint) + 0.02:
        mask |= proposals[fits.argmax()]
    return mask


def prompted(sam: Sam2, frame: np.ndarray, prompt: Prompt, size: tuple[int, ...]) -> np.ndarray:
    proposals, quality = sam.propose(frame, [prompt], size)
    return proposals[quality.argmax()]


def _carried(mask: np.ndarray, step: Step) -> np.ndarray:
    """A `mask` on the step's target frame, moved to its source frame."""
    by_flow, by_camera = step.errors
    # Flow spills over the ground that a mover uncovers. That ground matches neither way of moving.
    follows = (by_flow < by_camera + MATCH_ERROR / 2) & (by_flow < MATCH_ERROR)
    return follows & (pulled_back(mask.astype(np.float32), step.flow) > 0.5)


def _stretch_masks(
    frames: list[np.ndarray],
    greys: list[np.ndarray],
    sam: Sam2,
    last: np.ndarray | None,
    prompt: Prompt | None,
) -> np.ndarray:
    """`greys` starts with the frame before the stretch, whose mask is `last`, if there is one."""
    before = len(greys) - len(frames)

    @cache
    def step(source: int, target: int) -> Step:
        return Step(greys[source + before], greys[target + before])

    masks = np.zeros((len(frames), *greys[0].shape), bool)
    key, hint = 0, masks[0]
    if not prompt:
        middle = len(frames) // 2
        times = range(-before, len(frames))
        movers = {
            t: main_mover([step(t, other) for other in (t - 1, t + 1) if other in times])
            for t in range(max(0, middle - 1), min(len(frames), middle + 2))
            if len(times) > 1
        }
        key, hint = max(movers.items(), key=lambda item: item[1].sum(), default=(key, hint))
    if last is not None and not hint.any():
        key = 0
        hint = _carried(last, step(0, -1))
    if prompt and last is None:
        masks[0] = prompted(sam, frames[0], prompt, hint.shape)
    else:
        masks[key] = snapped(sam, frames[key], hint)
    for t in range(key + 1, len(frames)):
        masks[t] = _carried(masks[t - 1], step(t, t - 1))
    for t in reversed(range(key)):
        masks[t] = _carried(masks[t + 1], step(t, t + 1))
    return masks


def foreground_masks(
    frames: Iterable[np.ndarray], sam: Sam2, keyframe_every: int, prompt: Prompt | None = None
) -> Iterator[np.ndarray]:
    """Masks (n, h, w) bool, a stretch of RGB frames at a time, at the size that flow is found at.

    Without a `prompt` for the first frame, each stretch's keyframe is prompted from its motion.
    With one, or where nothing moves, the last stretch's mask is followed.
    """
    remaining = iter(frames)
    last = None
    greys: list[np.ndarray] = []
    while stretch := list(islice(remaining, keyframe_every)):
        greys = greys[-1:] + [grey(frame, *FLOW_SIDES) for frame in stretch]
        masks = _stretch_masks(stretch, greys, sam, last, prompt)
        last = masks[-1]
        yield masks
