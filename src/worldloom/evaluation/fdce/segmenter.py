"""The object that moves in one frame: DINOv2 turns motion into objects, and SAM 2 outlines them."""

from dataclasses import dataclass

import cv2
import numpy as np

from worldloom.evaluation.fdce.dino import Dino, Patches
from worldloom.evaluation.fdce.outlines import Outline, best_union, salient_prompts
from worldloom.evaluation.fdce.sam2 import Embedding, Sam2
from worldloom.evaluation.fdce.sam2_config import Prompt, SegmenterConfig
from worldloom.training.hardware import Hardware

MAX_PATCHES = 576  # of DINOv2. Under that, it gets as many as SAM's coarsest map has cells.
FULLY_SALIENT = 0.5  # of the peak, which only a part of an object reaches


def object_saliency(patches: Patches, motion: np.ndarray) -> np.ndarray:
    """A map of `motion` (h, w), made into one of the objects that move, in 0..1.

    Spreading gives a limb's motion to its body, and thins out a shadow's or a wall's over the
    ground that is like it. Attention favours objects over water and smoke. It enters by its root,
    since in full it would favour a bright toy over the arm beside it.
    """
    attention = patches.spread(patches.attention)
    moving = patches.spread(patches.spread(motion))
    found = moving * np.sqrt(np.minimum(attention, np.quantile(attention, 0.99)))
    found = np.maximum(found - np.median(found), 0)
    return cv2.resize(found / (found.max() or 1), motion.shape[::-1])


@dataclass(frozen=True)
class SeenFrame:
    """A frame that SAM 2 has embedded, for any number of prompts."""

    segmenter: "Segmenter"
    frame: np.ndarray
    embedding: Embedding

    def outlines(self, prompts: list[Prompt], size: tuple[int, ...]) -> list[Outline]:
        """Up to three for each prompt, which is in the pixels of a frame of `size`.

        Quality is the IoU that SAM expects, times how little the mask depends on its threshold.
        """
        if not prompts:
            return []
        sam = self.segmenter.sam
        scale = np.divide(self.frame.shape[:2], size)[::-1]
        with sam.hardware.autocast():
            found = sam.decode(self.embedding, [prompt.scaled(*scale) for prompt in prompts])
        return [
            Outline(logits, mask, iou * (logits > 1).sum() / (logits > -1).sum())
            for logits, iou in zip(*(p.flatten(0, 1).cpu().numpy() for p in found), strict=True)
            if (mask := cv2.resize(logits, size[::-1]) > 0).any()
        ]

    def fitting(self, saliency: np.ndarray, apart: bool = False) -> list[Outline]:
        """The outlines of what a map (h, w) in 0..1, or a rough mask, points at."""
        # The power keeps a faint haze over the whole ground from outweighing a small object.
        wanted = np.minimum(saliency / FULLY_SALIENT, 1, dtype=np.float32) ** 1.5
        return best_union(self.outlines(salient_prompts(saliency), saliency.shape), wanted, apart)

    def mover(self, motion: np.ndarray, apart: bool = False) -> list[Outline]:
        """Outlines of the main object in a map of `motion` (h, w), whose parts may be `apart`."""
        return self.fitting(object_saliency(self.segmenter.dino(self.frame), motion), apart)


class Segmenter:
    def __init__(self, config: SegmenterConfig, hardware: Hardware) -> None:
        self.sam = Sam2(config.sam, hardware)
        self.dino = Dino(config.dino, min(MAX_PATCHES, (self.sam.size // 16) ** 2), hardware)

    def see(self, frame: np.ndarray) -> SeenFrame:
        with self.sam.hardware.autocast():
            return SeenFrame(self, frame, self.sam.embed(frame))
