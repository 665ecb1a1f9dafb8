"""SAM 2's answers to prompts on the frames of one video, with each frame embedded once."""

from functools import lru_cache

import cv2
import numpy as np

from worldloom.motion.sam2 import Embedding, Sam2
from worldloom.motion.sam2_config import Prompt
from worldloom.slots.sam2_objects.regions import Region
from worldloom.store.episodes import Frames

KEPT_EMBEDDINGS = 128
STABILITY_MARGIN = 1.0  # logits
SPECK = 0.1  # a piece smaller than this share of a mask's largest is dropped


def _region(logits: np.ndarray, expected_iou: float, size: tuple[int, ...]) -> Region:
    """Its quality is lowered by how far the outline moves with the threshold on the logits."""
    sure = int(np.count_nonzero(logits > STABILITY_MARGIN))
    possible = int(np.count_nonzero(logits > -STABILITY_MARGIN))
    mask = cv2.resize(logits, size[::-1], interpolation=cv2.INTER_LINEAR) > 0
    count, pieces = cv2.connectedComponents(mask.view(np.uint8))
    if count > 2:
        areas = np.bincount(pieces[mask])
        mask = (areas >= SPECK * areas.max())[pieces]
    return Region(mask, expected_iou * sure / max(possible, 1))


class Sam2Video:
    """A `VideoSegmenter` whose prompts and masks are at `size`, whatever the frames' own is."""

    def __init__(self, sam: Sam2, frames: Frames, size: tuple[int, ...]) -> None:
        self.sam = sam
        self.size = size

        @lru_cache(KEPT_EMBEDDINGS)
        def embedding(time: int) -> Embedding:
            return Embedding(sam.embed(frames[time]).maps, size)

        self._embedding = embedding

    def regions(self, time: int, prompts: list[Prompt]) -> list[list[Region]]:
        logits, ious = self.sam.decode(self._embedding(time), prompts)
        answers = [
            [_region(*option, self.size) for option in zip(masks, scores, strict=True)]
            for masks, scores in zip(logits.cpu().numpy(), ious.tolist(), strict=True)
        ]
        return [[region for region in regions if region.area] for regions in answers]

    def distinctness(self, time: int) -> np.ndarray:
        features = self._embedding(time).maps[-1][0].float().cpu().numpy()
        distances = np.square(features - np.median(features, (1, 2), keepdims=True)).sum(0)
        # The outermost cells stand out in any image, because of the padding beside them.
        distances = np.pad(distances[1:-1, 1:-1], 1, "edge")
        return cv2.resize(cv2.GaussianBlur(distances, (0, 0), 0.7), self.size[::-1]) ** 2
