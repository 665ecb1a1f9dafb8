"""Training pictures: real frames, with more objects pasted in.

Pasting gives what motion cannot label: objects that touch, that look alike, or that the edge cuts.

Motion labels only objects that are apart. Pasting shows them touching, and on other floors.
"""

from dataclasses import dataclass

import numpy as np

from worldloom.extensions.motion.moving_objects import BACKGROUND, UNKNOWN, Cutout, Scene, cutouts
from worldloom.training.sampling import Arrays, Sampler, in_epochs, stacked, step_rng

MAX_PASTED = 3
TOUCHING_SHARE, TWIN_SHARE = 0.6, 0.3  # of pasted objects: beside the last one, and the same again
MAX_COVERED = 0.15  # the share of a pasted object that may lie over others

KINDS_TOUCHING_SHARE = 0.7  # of pasted objects are slid up to those already there
KINDS_MAX_COVERED = 0.1  # the share of a pasted object that may lie over others


@dataclass(frozen=True)
class Example:
    """A frame (H, W, 3); `objects` (H, W) as 1, 0 or -1 for unknown; and `offsets` (H, W, 2).

    An offset is x and y in pixels to the centre of a pixel's object, and NaN where that is unknown.
    """

    frame: np.ndarray
    objects: np.ndarray
    offsets: np.ndarray


def _offsets(mask: np.ndarray) -> np.ndarray:
    """(n, 2) from each pixel of a mask to its centre."""
    pixels = np.stack(np.nonzero(mask)[::-1], 1)
    return pixels.mean(0) - pixels


class Collages(Sampler):
    """Square crops of this `side`, as the parts of an Example."""

    def __init__(self, side: int) -> None:
        self.side = side
        self.examples: list[Example] = []
        self.cutouts: list[Cutout] = []

    def add(self, frame: np.ndarray, labels: np.ndarray) -> None:
        """Take a frame and its `motion_labels`."""
        offsets = np.full((*labels.shape, 2), np.nan, np.float16)
        for number in np.unique(labels[labels > 0]):
            offsets[labels == number] = _offsets(labels == number)
        objects = np.where(labels == UNKNOWN, -1, labels != BACKGROUND).astype(np.int8)
        self.examples.append(Example(frame.copy(), objects, offsets))
        self.cutouts += cutouts(frame, labels)

    def _paste(self, example: Example, rng: np.random.Generator) -> None:
        side = len(example.frame)
        cutout = None
        centre = np.zeros(2)
        for _ in range(rng.integers(MAX_PASTED + 1) if self.cutouts else 0):
            last = cutout
            if not last or rng.random() > TWIN_SHARE:
                cutout = self.cutouts[rng.integers(len(self.cutouts))]
            assert cutout
            if last and rng.random() < TOUCHING_SHARE:
                angle = rng.uniform(0, 2 * np.pi)
                distance = rng.uniform(0.85, 1.15) * (len(last.mask) + len(cutout.mask)) / 2
                centre = centre + distance * np.array([np.cos(angle), np.sin(angle)])
            else:
                centre = rng.uniform(0, side, 2)
            corner = np.rint(centre - np.divide(cutout.mask.shape, 2)).astype(int)
            pixels = np.argwhere(cutout.mask) + corner
            inside = ((pixels >= 0) & (pixels < side)).all(1)
            where = tuple(pixels[inside].T)
            if np.count_nonzero(example.objects[where]) <= MAX_COVERED * inside.sum():
                example.frame[where] = cutout.pixels[cutout.mask][inside]
                example.objects[where] = 1
                example.offsets[where] = _offsets(cutout.mask)[inside]

    def choose(self, seed: int, step: int, size: int) -> np.ndarray:
        """Each crop's example, and a seed for the rest."""
        seeds = step_rng(seed, step).integers(2**63, size=size)
        return np.stack([in_epochs(len(self.examples), seed, step, size), seeds], 1)

    def _crop(self, example: int, seed: int) -> list[np.ndarray]:
        whole = self.examples[example]
        rng = np.random.default_rng(seed)
        top, left = rng.integers(np.subtract(whole.objects.shape, self.side - 1))
        box = slice(top, top + self.side), slice(left, left + self.side)
        parts = [part[box].copy() for part in (whole.frame, whole.objects, whole.offsets)]
        self._paste(Example(*parts), rng)
        return parts

    def load(self, chosen: np.ndarray) -> Arrays:
        return stacked(self._crop(*row) for row in chosen.tolist())


def _place(labels: np.ndarray, cutout: Cutout, centre: np.ndarray) -> tuple[tuple, np.ndarray]:
    """The rows and columns that a cutout would cover, and its colours there."""
    pixels = np.argwhere(cutout.mask) + np.rint(centre - np.divide(cutout.mask.shape, 2)).astype(
        int
    )
    inside = ((pixels >= 0) & (pixels < labels.shape)).all(1)
    return tuple(pixels[inside].T), cutout.pixels[cutout.mask][inside]


class KindCollages(Sampler):
    """Square crops of this `side`, and their labels."""

    def __init__(self, scenes: list[Scene], side: int) -> None:
        self.scenes = scenes
        self.side = side
        self.cutouts = [cutouts(scene.frame, scene.labels) for scene in scenes]

    def choose(self, seed: int, step: int, size: int) -> np.ndarray:
        """Each crop's scene, and a seed for the rest."""
        seeds = step_rng(seed, step).integers(2**63, size=size)
        return np.stack([in_epochs(len(self.scenes), seed, step, size), seeds], 1)

    def _paste(self, frame: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> None:
        own = self.cutouts[rng.integers(len(self.cutouts))]
        kind = rng.integers(len(own))
        centre = rng.uniform(0, self.side, 2)
        step = np.zeros(2)
        if labels.any() and rng.random() < KINDS_TOUCHING_SHARE:
            centre = rng.choice(np.argwhere(labels)).astype(float)
            angle = rng.uniform(0, 2 * np.pi)
            step = np.array([np.cos(angle), np.sin(angle)])
        for distance in range(self.side if step.any() else 1):
            where, colours = _place(labels, own[kind], centre + distance * step)
            if np.count_nonzero(labels[where]) <= KINDS_MAX_COVERED * len(colours):
                frame[where] = colours
                labels[where] = kind + 1
                return

    def _crop(self, number: int, seed: int) -> list[np.ndarray]:
        scene = self.scenes[number]
        rng = np.random.default_rng(seed)
        # Crops may start before the frame, or its edges would seldom be in one.
        room = np.subtract(scene.labels.shape, self.side)
        top, left = rng.integers(-self.side // 4, room + self.side // 4).clip(0, room)
        box = slice(top, top + self.side), slice(left, left + self.side)
        frame = scene.frame[box].copy()
        labels = scene.labels[box].copy()
        for _ in range(rng.integers(MAX_PASTED + 1)):
            self._paste(frame, labels, rng)
        return [frame, labels]

    def load(self, chosen: np.ndarray) -> Arrays:
        return stacked(self._crop(*row) for row in chosen.tolist())
