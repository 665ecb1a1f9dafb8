"""The kind network's training pictures: real scenes, with more objects pasted in.

Motion labels only objects that are apart. Pasting shows them touching, and on other floors.
"""

import numpy as np

from worldloom.slots.refined.kinds import Scene
from worldloom.slots.refined.moving_objects import Cutout, cutouts
from worldloom.training.sampling import Arrays, Sampler, in_passes, stacked, step_rng

MAX_PASTED = 3
TOUCHING_SHARE = 0.7  # of pasted objects are slid up to those already there
MAX_COVERED = 0.1  # the share of a pasted object that may lie over others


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
        return np.stack([in_passes(len(self.scenes), seed, step, size), seeds], 1)

    def _paste(self, frame: np.ndarray, labels: np.ndarray, rng: np.random.Generator) -> None:
        own = self.cutouts[rng.integers(len(self.cutouts))]
        kind = rng.integers(len(own))
        centre = rng.uniform(0, self.side, 2)
        step = np.zeros(2)
        if labels.any() and rng.random() < TOUCHING_SHARE:
            centre = rng.choice(np.argwhere(labels)).astype(float)
            angle = rng.uniform(0, 2 * np.pi)
            step = np.array([np.cos(angle), np.sin(angle)])
        for distance in range(self.side if step.any() else 1):
            where, colours = _place(labels, own[kind], centre + distance * step)
            if np.count_nonzero(labels[where]) <= MAX_COVERED * len(colours):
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
