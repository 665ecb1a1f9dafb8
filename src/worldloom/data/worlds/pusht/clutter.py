"""Push-T on a textured floor, in colours that vary by episode, beside a moving distractor."""

import colorsys

import cv2
import numpy as np

from worldloom.data.store.controls import ARENA, PUSHER, on_block

SUPERSAMPLING = 3
SUBPIXEL_BITS = 4
OUTLINE = ((-60, 0), (60, 0), (60, 30), (15, 30), (15, 120), (-15, 120), (-15, 30), (-60, 30))
PUSHER_RADIUS = 15
DISTRACTOR_SIDE = 50
DRAWN_GOAL = np.array([0, 0, 256, 256, np.pi / 4])


def _floor(size: tuple[int, int], rng: np.random.Generator) -> np.ndarray:
    blotches = sum(
        strength
        * cv2.resize(rng.normal(size=(cells, cells, 3)), size[::-1], interpolation=cv2.INTER_CUBIC)
        for cells, strength in ((4, 14), (12, 10), (32, 7))
    )
    return (
        (rng.uniform(140, 190) + rng.uniform(-20, 20, 3) + blotches).clip(0, 255).astype(np.uint8)
    )


class Clutter:
    """One episode's looks. The distractor touches nothing, and passes under block and pusher."""

    def __init__(self, size: tuple[int, int], seed: int) -> None:
        rng = np.random.default_rng(seed)
        self.size = size
        self.scale = SUPERSAMPLING * np.array(size[::-1]) / ARENA
        self.floor = _floor((SUPERSAMPLING * size[0], SUPERSAMPLING * size[1]), rng)
        hues = rng.random() + rng.permutation(4) / 4 + rng.uniform(-0.06, 0.06, 4)
        goal, self.distractor, self.block, self.pusher = (
            [
                255 * c
                for c in colorsys.hsv_to_rgb(hue % 1, rng.uniform(0.6, 1), rng.uniform(0.5, 1))
            ]
            for hue in hues
        )
        self._fill(self.floor, self._outline(DRAWN_GOAL), goal)
        self.phases = rng.uniform(0, 2 * np.pi, 3)
        self.rates = rng.uniform(0.02, 0.05, 3) * rng.choice([-1, 1], 3)

    @staticmethod
    def _outline(state: np.ndarray) -> np.ndarray:
        return np.stack([on_block(state, corner) for corner in OUTLINE])

    def _fill(self, image: np.ndarray, corners: np.ndarray, colour: list[float]) -> None:
        points = np.rint((corners * self.scale - 0.5) * 2**SUBPIXEL_BITS).astype(np.int32)
        cv2.fillPoly(image, [points], colour, shift=SUBPIXEL_BITS)

    def frame(self, state: np.ndarray, step: int) -> np.ndarray:
        """(H, W, 3) uint8 for a state (7,), so many steps into the episode."""
        image = self.floor.copy()
        *phases, turn = self.phases + self.rates * step
        square = _polygon(ARENA / 2 + 200 * np.sin(phases), DISTRACTOR_SIDE / 2**0.5, 4, turn)
        self._fill(image, square, self.distractor)
        self._fill(image, self._outline(state), self.block)
        self._fill(image, _polygon(state[PUSHER], PUSHER_RADIUS, 24), self.pusher)
        return cv2.resize(image, self.size[::-1], interpolation=cv2.INTER_AREA)


def _polygon(centre: np.ndarray, radius: float, corners: int, turn: float = 0) -> np.ndarray:
    angles = turn + 2 * np.pi * np.arange(corners) / corners
    return centre + radius * np.stack([np.cos(angles), np.sin(angles)], 1)
