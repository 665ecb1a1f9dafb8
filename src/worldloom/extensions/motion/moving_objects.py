"""The objects that move before a fixed camera, and their kinds, which teach the networks.

The background may have any texture, and the objects any colours.

A planner's goal is one picture, so tracking cannot say which of its objects is which.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

CHANGE = 24  # of 255, in some channel: more than a codec's noise
MIN_AREA = 1e-3  # of the frame
# Two objects that touch make one region, but seldom for long. So a region is one whole object
# if it keeps its area, within this ratio, through this many frames.
STEADY_RATIO, STEADY_FRAMES = 1.15, 4
# What is known of a pixel, beside the numbers from 1 up of whole objects.
BACKGROUND = 0
SOME_OBJECT = -1
UNKNOWN = -2

_WITHIN_FRAME = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))
_BRUSH = np.ones((3, 3), np.uint8)

APART_SHARE = 0.1  # of the frames must show this many objects apart, for there to be so many
ROUNDS = 4
# A frame is left out if an object's size or length is this many deviations from its kind's.
MAX_DEVIATIONS = 3
LEAST_DEVIATIONS = np.array([0.04, 0.02, 8, 8, 8])
SHAPE = slice(2)


@dataclass(frozen=True)
class Cutout:
    """An object's bounding box: pixels (h, w, 3) uint8 and mask (h, w) bool."""

    pixels: np.ndarray
    mask: np.ndarray


def changed_region(frame: np.ndarray, plate: np.ndarray) -> np.ndarray:
    """(H, W) uint8: where a frame differs from the background plate, with holes filled."""
    red, green, blue = cv2.split(cv2.absdiff(frame, plate))
    difference = cv2.max(cv2.max(red, green), blue)
    # Blur spreads a strong change past the object's edge, which lies where it is half as strong.
    nearby = cv2.dilate(cv2.blur(difference, (3, 3)), _BRUSH)
    changed = ((difference > CHANGE) & (difference > 0.5 * nearby)).astype(np.uint8)
    outlines, _ = cv2.findContours(changed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(changed, outlines, -1, 1, cv2.FILLED)
    return cv2.morphologyEx(changed, cv2.MORPH_OPEN, _BRUSH)


def _edges(image: np.ndarray) -> np.ndarray:
    return cv2.morphologyEx(image, cv2.MORPH_GRADIENT, _BRUSH).astype(float) @ np.ones(3)


def background_plate(frames: np.ndarray) -> np.ndarray:
    """The scene (H, W, 3) without the objects that move at some time in frames (T, H, W, 3).

    The median holds an object that rests for most of the clip. Where it has gone, the changed
    region's outline is an edge of the plate and not of the frame, and the frame mends the plate.
    """
    plate = np.sort(np.moveaxis(frames, 0, -1).copy())[..., len(frames) // 2].copy()
    for frame in frames[np.linspace(0, len(frames) - 1, 6).astype(int)]:
        changed = changed_region(frame, plate)
        count, regions = cv2.connectedComponents(changed)
        outlines = regions * (changed > cv2.erode(changed, _BRUSH))
        sharper = np.bincount(outlines.ravel(), (_edges(plate) - _edges(frame)).ravel(), count) > 0
        sharper[0] = False
        gone = cv2.dilate(np.take(sharper, regions.astype(int)).astype(np.uint8), _BRUSH) > 0
        plate[gone] = frame[gone]
    return plate


def _steady(regions: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """By region of (T, H, W): whether it is in a long enough run of regions of one area."""
    both = (regions[:-1] > 0) & (regions[1:] > 0)
    links = np.unique(regions[:-1][both].astype(np.int64) * len(areas) + regions[1:][both])
    run = np.arange(len(areas))
    for before, after in zip(*np.divmod(links, len(areas)), strict=True):  # in order of time
        if max(areas[before], areas[after]) < STEADY_RATIO * min(areas[before], areas[after]):
            run[after] = run[before]
    return np.bincount(run, minlength=len(areas))[run] >= STEADY_FRAMES


def motion_labels(frames: np.ndarray) -> np.ndarray:
    """(T, H, W) int32 for frames (T, H, W, 3): a number for each whole object in each frame.

    An object that never moves is taken for background. The mask network sees enough others like it.
    """
    plate = background_plate(frames)
    changed = np.stack([changed_region(frame, plate) for frame in frames])
    regions, count = ndimage.label(changed, _WITHIN_FRAME)
    areas = np.bincount(regions.ravel(), minlength=count + 1)
    numbers = np.where(_steady(regions, areas), np.arange(count + 1), SOME_OBJECT)
    for border in (regions[:, [0, -1]], regions[:, :, [0, -1]]):
        numbers[border] = SOME_OBJECT
    numbers[areas < MIN_AREA * plate[..., 0].size] = UNKNOWN
    numbers[0] = BACKGROUND
    return numbers.astype(np.int32)[regions]


def cutouts(frame: np.ndarray, labels: np.ndarray) -> list[Cutout]:
    """The whole objects of one frame."""
    numbers = np.unique(labels[labels > 0])
    boxes = ndimage.find_objects(np.maximum(labels, 0)) if len(numbers) else []
    return [Cutout(frame[boxes[n - 1]].copy(), labels[boxes[n - 1]] == n) for n in numbers]


@dataclass(frozen=True)
class Scene:
    """A frame (H, W, 3), and `labels` (H, W) uint8 from 1, with 0 for none."""

    frame: np.ndarray
    labels: np.ndarray


def moving_regions(clip: np.ndarray, every: int) -> Iterator[Scene]:
    """Each `every`-th frame, with its separate moving regions in any order."""
    plate = background_plate(clip)
    for frame in clip[::every]:
        _, regions = cv2.connectedComponents(changed_region(frame, plate))
        kept = np.bincount(regions.ravel()) >= MIN_AREA * regions.size
        kept[0] = False
        yield Scene(frame.copy(), (kept.cumsum() * kept)[regions].astype(np.uint8))


def _traits(scene: Scene) -> np.ndarray:
    """(regions, 5): the logarithms of each one's area and spread, and its mean colour."""
    masks = (scene.labels == number for number in range(1, scene.labels.max() + 1))
    return np.array([
        [*np.log([mask.sum(), np.argwhere(mask).var(0).sum() ** 0.5]), *scene.frame[mask].mean(0)]
        for mask in masks
    ])  # fmt: skip


def _deviations(traits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For traits (scenes, kinds, 5): each kind's usual ones, and their robust deviations."""
    usual = np.median(traits, 0)
    return usual, np.maximum(1.5 * np.median(np.abs(traits - usual), 0), LEAST_DEVIATIONS)


def object_count(scenes: Iterable[Scene]) -> int:
    """Objects that touch make one region, so it is the highest count that is common."""
    counts = np.bincount([scene.labels.max() for scene in scenes])
    return int(np.flatnonzero(counts >= APART_SHARE * counts.sum()).max(initial=0))


def by_kind(scenes: Iterable[Scene], count: int) -> list[Scene]:
    """The scenes that show `count` whole objects apart, relabelled by kind, the largest first."""
    apart = [scene for scene in scenes if scene.labels.max() == count]
    traits = np.stack([_traits(scene) for scene in apart])
    order = np.argsort(-traits[..., 0], 1)
    for _ in range(ROUNDS):
        usual, deviations = _deviations(np.take_along_axis(traits, order[..., None], 1))
        costs = (np.abs(traits[:, None] - usual[:, None]) / deviations[:, None]).sum(3)
        order = np.stack([linear_sum_assignment(table)[1] for table in costs])
    odd = np.abs(np.take_along_axis(traits, order[..., None], 1) - usual) / deviations
    return [
        Scene(scene.frame, np.r_[0, own.argsort() + 1].astype(np.uint8)[scene.labels])
        for scene, own, far in zip(apart, order, odd[..., SHAPE].max((1, 2)), strict=True)
        if far <= MAX_DEVIATIONS
    ]
