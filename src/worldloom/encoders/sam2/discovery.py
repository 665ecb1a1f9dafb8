"""Masks and their measures, and finding the objects of one frame by point prompts."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np

from worldloom.encoders.sam2.config import DiscoveryConfig
from worldloom.evaluation.fdce.flow import pixel_grid
from worldloom.evaluation.fdce.masks import overlap
from worldloom.evaluation.fdce.sam2_config import Prompt

LEVELS = 16  # of each channel, in a colour histogram
NEIGHBOURS = np.ones((3, 3), np.uint8)
SLACK = 0.2  # of a loose box, as a share of its mean side

Box = tuple[float, float, float, float]  # x0, y0, x1, y1 in pixels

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


@dataclass(eq=False)
class Region:
    mask: np.ndarray  # (H, W) bool
    quality: float  # the segmenter's trust in it, up to 1

    @cached_property
    def area(self) -> int:
        return int(np.count_nonzero(self.mask))

    @cached_property
    def box(self) -> tuple[int, int, int, int]:
        """x0, y0, x1, y1 in pixels; the ends are exclusive."""
        x, y, width, height = cv2.boundingRect(self.mask.view(np.uint8))
        return x, y, x + width, y + height

    @cached_property
    def centre(self) -> np.ndarray:
        """x and y in pixels."""
        moments = cv2.moments(self.mask.view(np.uint8), binaryImage=True)
        return np.array([moments["m10"], moments["m01"]]) / self.area

    @property
    def border_share(self) -> float:
        """How much of the frame's border it holds."""
        return float(np.concatenate([*self.mask[[0, -1]], *self.mask.T[[0, -1]]]).mean())

    def share_in(self, mask: np.ndarray) -> float:
        return np.count_nonzero(self.mask & mask) / max(self.area, 1)

    def without(self, mask: np.ndarray) -> "Region":
        return Region(self.mask & ~mask, self.quality)


class Track:
    """One object: its region at each time when it is visible."""

    def __init__(self) -> None:
        self.regions: dict[int, Region] = {}
        self.colours = np.zeros(LEVELS**3, np.float32)  # the histogram of all its views

    def views_before(self, time: int, direction: int) -> list[int]:
        """The times at which it was seen on the way to `time`, nearest first."""
        seen = [other for other in self.regions if (time - other) * direction > 0]
        return sorted(seen, key=lambda other: abs(time - other))

    def absorb(self, other: "Track") -> None:
        self.colours += other.colours
        for time, region in other.regions.items():
            own = self.regions.get(time, region)
            self.regions[time] = Region(own.mask | region.mask, own.quality)


class VideoSegmenter(Protocol):
    """Answers prompts on any frame of one video."""

    def regions(self, time: int, prompts: list[Prompt]) -> list[list[Region]]:
        """For each prompt, the things that it may mean. None of them is empty."""

    def distinctness(self, time: int) -> np.ndarray:
        """(H, W), at least 0: how unlike the rest of the frame each place is."""


def deepest_point(mask: np.ndarray) -> tuple[int, int]:
    """x and y of the pixel that lies farthest inside a mask (H, W)."""
    depth = cv2.distanceTransform(np.pad(mask, 1).view(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1]
    row, column = divmod(int(depth.argmax()), mask.shape[1])
    return column, row


def loosened(box: Box, size: tuple[int, ...]) -> Box:
    """A box with room to spare on each side, inside a frame of that height and width."""
    x0, y0, x1, y1 = box
    slack = SLACK * ((x1 - x0) * (y1 - y0)) ** 0.5
    return (
        max(x0 - slack, 0),
        max(y0 - slack, 0),
        min(x1 + slack, size[1]),
        min(y1 + slack, size[0]),
    )


def edge_contrast(frame: np.ndarray, mask: np.ndarray) -> float:
    """The step in colour, in levels of 255, that three quarters of a mask's outline reach.

    An object is outlined all round, and a shadow fades out on some side.
    """
    outline = cv2.morphologyEx(mask.view(np.uint8), cv2.MORPH_GRADIENT, NEIGHBOURS).view(bool)
    steps = cv2.morphologyEx(frame, cv2.MORPH_GRADIENT, NEIGHBOURS)[outline]
    return float(np.quantile(steps.max(1), 0.25)) if len(steps) else 0.0


def colour_bins(frame: np.ndarray) -> np.ndarray:
    """Each pixel's bin (H, W) in a colour histogram, for an RGB frame."""
    return (frame // (256 // LEVELS)) @ np.array([LEVELS**2, LEVELS, 1], np.uint16)


def histogram(bins: np.ndarray) -> np.ndarray:
    """Counts (LEVELS ** 3,), each shared with the next bins so that shading changes them little."""
    counts = np.bincount(bins.ravel(), minlength=LEVELS**3).reshape(LEVELS, LEVELS, LEVELS)
    padded = np.pad(counts.astype(np.float32), 1, "edge")
    for _ in range(3):
        padded = np.moveaxis(0.7 * padded[1:-1] + 0.15 * (padded[2:] + padded[:-2]), 0, 2)
    return padded.ravel()


def similarity(first: np.ndarray, second: np.ndarray) -> float:
    """The Bhattacharyya coefficient of two histograms, from 0 to 1."""
    return float(np.sqrt(first * second).sum() / np.sqrt(first.sum() * second.sum()))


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
