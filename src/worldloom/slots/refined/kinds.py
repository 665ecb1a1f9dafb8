"""Sorting the objects that move into kinds, of which a scene has one each.

A planner's goal is one picture, so tracking cannot say which of its objects is which.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
from scipy.optimize import linear_sum_assignment

from worldloom.slots.refined.moving_objects import MIN_AREA, background_plate, changed_region

APART_SHARE = 0.1  # of the frames must show this many objects apart, for there to be so many
ROUNDS = 4
# A frame is left out if an object's size or length is this many deviations from its kind's.
MAX_DEVIATIONS = 3
LEAST_DEVIATIONS = np.array([0.04, 0.02, 8, 8, 8])
SHAPE = slice(2)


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
