"""Masks, tracks of them, and the measures by which objects are found and followed."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import cv2
import numpy as np

from worldloom.motion.sam2_config import Prompt

LEVELS = 16  # of each channel, in a colour histogram
NEIGHBOURS = np.ones((3, 3), np.uint8)
SLACK = 0.2  # of a loose box, as a share of its mean side

Box = tuple[float, float, float, float]  # x0, y0, x1, y1 in pixels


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
