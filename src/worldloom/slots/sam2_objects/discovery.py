"""Finding the objects of one frame, by point prompts on what no known object covers."""

import cv2
import numpy as np

from worldloom.motion.flow import pixel_grid
from worldloom.motion.masks import overlap
from worldloom.motion.sam2_config import Prompt
from worldloom.slots.sam2_objects.config import DiscoveryConfig
from worldloom.slots.sam2_objects.regions import Region, VideoSegmenter, edge_contrast, loosened

POINTS_AT_ONCE = 4
POINT_REACH = 0.15  # how far a point puts off others, as a share of the frame's mean side
MIN_HINT_QUALITY = 0.25
MIN_LOOSE_QUALITY = 0.7
SETTLING_STEPS = 3
SAME_MASK = 0.85  # IoU
HOLDS = 0.7  # a mask holds another if it covers this share of it
MAX_COVERED = 0.3  # the share of a new object that known ones may cover
MAX_BORDER = 0.15  # sky, walls and floors hold more than this share of the frame's border
# A whole is preferred to its parts unless its quality is this much below theirs.
WHOLE_MARGIN = 0.05


def _plausible(
    region: Region, frame: np.ndarray, claimed: np.ndarray, config: DiscoveryConfig
) -> bool:
    return (
        region.quality >= config.min_quality
        and config.min_area <= region.area / region.mask.size <= config.max_area
        and region.share_in(claimed) <= MAX_COVERED
        and region.border_share <= MAX_BORDER
        and edge_contrast(frame, region.mask) >= config.min_contrast
    )


def _spread_prompts(weights: np.ndarray, room: np.ndarray, count: int) -> list[Prompt]:
    """Weighted farthest points. `room` (H, W), the distance to earlier points, is updated."""
    x, y = np.moveaxis(pixel_grid(*room.shape), 2, 0)
    prompts = []
    for _ in range(count):
        row, column = divmod(int((weights * room).argmax()), room.shape[1])
        np.minimum(room, np.sqrt((x - column) ** 2 + (y - row) ** 2), out=room)
        prompts.append(Prompt(points=((column, row),)))
    return prompts


def _wholes(regions: list[Region], claimed: np.ndarray) -> list[Region]:
    """Disjoint regions outside the `claimed` pixels, best first, without the parts of a whole."""
    kept: list[Region] = []
    for region in sorted(regions, key=lambda region: -region.quality):
        is_part = any(
            region.area < SAME_MASK * whole.area
            and whole.quality > region.quality - WHOLE_MARGIN
            and region.share_in(whole.mask) > HOLDS
            for whole in regions
        )
        holds_better = any(other.share_in(region.mask) > HOLDS for other in kept)
        if not is_part and not holds_better and region.share_in(claimed) <= MAX_COVERED:
            kept.append(region.without(claimed))
            claimed = claimed | region.mask
    return kept


def _settled(segmenter: VideoSegmenter, time: int, region: Region) -> Region | None:
    """Prompt with a loose box around the mask until it stops changing, if it does.

    A point often gives only a face or a highlight, which this grows into the whole object. A patch
    of floor has no outline of its own, and keeps growing with its box.
    """
    for _ in range(SETTLING_STEPS):
        (answers,) = segmenter.regions(time, [Prompt(box=loosened(region.box, region.mask.shape))])
        wholes = [answer for answer in answers if region.share_in(answer.mask) > HOLDS]
        if not wholes:
            return None
        enough = max(whole.quality for whole in wholes) - WHOLE_MARGIN
        last = region
        region = max(wholes, key=lambda whole: whole.area * (whole.quality >= enough))
        if overlap(last.mask, region.mask) > SAME_MASK:
            return region if region.quality >= MIN_LOOSE_QUALITY else None
    return None


def _object_at(segmenter: VideoSegmenter, time: int, hint: Region) -> Region | None:
    """The whole that a hint is part of. A tight box gives a better mask than a loose one."""
    whole = _settled(segmenter, time, hint)
    if whole is None:
        return None
    (answers,) = segmenter.regions(time, [Prompt(box=whole.box)])
    same = [answer for answer in answers if overlap(answer.mask, whole.mask) > HOLDS]
    return max([whole, *same], key=lambda region: region.quality)


def discover(
    segmenter: VideoSegmenter,
    time: int,
    frame: np.ndarray,
    claimed: np.ndarray,
    config: DiscoveryConfig,
) -> list[Region]:
    """The objects of an RGB frame (H, W, 3) that lie outside the `claimed` pixels (H, W)."""
    # A point is ambiguous and may give only a part, so less is asked of its masks.
    lenient = config.model_copy(
        update={"min_quality": MIN_HINT_QUALITY, "min_contrast": config.min_contrast / 2}
    )
    weights = segmenter.distinctness(time)
    room = np.full(claimed.shape, POINT_REACH * np.sqrt(claimed.size), np.float32)
    covered = claimed.copy()
    found: list[Region] = []
    for start in range(0, config.points, POINTS_AT_ONCE):
        np.minimum(room, cv2.distanceTransform((~covered).view(np.uint8), cv2.DIST_L2, 3), out=room)
        prompts = _spread_prompts(weights, room, min(POINTS_AT_ONCE, config.points - start))
        hints = [hint for answers in segmenter.regions(time, prompts) for hint in answers]
        for hint in sorted(hints, key=lambda hint: -hint.area):
            if hint.share_in(covered) >= HOLDS or not _plausible(hint, frame, claimed, lenient):
                continue
            region = _object_at(segmenter, time, hint)
            if region and _plausible(region, frame, claimed, config):
                found.append(region)
                covered |= region.mask
    return _wholes(found, claimed)
