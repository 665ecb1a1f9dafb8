"""What the table and the things on it look like."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

Body = Literal["human", "robot"]
Colour = tuple[float, float, float]

SUPERSAMPLING = 3
BODY_PARTS = ("left", "right", "arm")
# From the bottom up.
ORDER = (
    "table",
    "distractor",
    "drawer",
    "cabinet",
    "bowl",
    "cube",
    "block",
    "sponge",
    "cup",
    *BODY_PARTS,
)


@dataclass(frozen=True)
class Sprite:
    """Premultiplied RGBA `pixels` (h, w, 4) float32, with alpha in 0..1, and its `origin` x, y."""

    pixels: np.ndarray
    origin: np.ndarray


def _noise(rng: np.random.Generator, shape: tuple[int, ...], cells: tuple[int, int]) -> np.ndarray:
    coarse = rng.standard_normal(cells).astype(np.float32)
    return cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC)[..., None]


class _Canvas:
    """Shapes around an origin, in frame widths. `box` is left, top, right, bottom."""

    def __init__(self, size: int, box: tuple[float, float, float, float]) -> None:
        self.scale, self.size = size * SUPERSAMPLING, size
        self.origin = np.ceil(-np.array(box[:2]) * size) + 1
        width, height = (self.origin + np.ceil(np.array(box[2:]) * size) + 2).astype(int)
        self.pixels = np.zeros((height * SUPERSAMPLING, width * SUPERSAMPLING, 4), np.float32)

    def _at(self, x: float, y: float) -> list[int]:
        return (
            np.rint((self.origin + 0.5) * SUPERSAMPLING + np.array([x, y]) * self.scale)
            .astype(int)
            .tolist()
        )

    def box(self, left: float, top: float, right: float, bottom: float, colour: Colour) -> None:
        cv2.rectangle(self.pixels, self._at(left, top), self._at(right, bottom), (*colour, 1), -1)

    def disc(self, x: float, y: float, radius: float, colour: Colour) -> None:
        cv2.circle(self.pixels, self._at(x, y), round(radius * self.scale), (*colour, 1), -1)

    def finish(self, rng: np.random.Generator, grain: float = 0.09) -> Sprite:
        """Shrink, and mottle the surface so that points on it can be told apart."""
        pixels = cv2.resize(
            self.pixels,
            None,
            fx=1 / SUPERSAMPLING,
            fy=1 / SUPERSAMPLING,
            interpolation=cv2.INTER_AREA,
        )
        rows, columns = (max(2, round(side / self.size * 22)) for side in pixels.shape[:2])
        pixels[..., :3] *= 1 + grain * _noise(rng, pixels.shape, (rows, columns))
        return Sprite(pixels, self.origin)


def _shade(colour: Colour, gain: float) -> Colour:
    return colour[0] * gain, colour[1] * gain, colour[2] * gain


def table(rng: np.random.Generator, size: int, texture: float) -> Sprite:
    """Wood, stone or checked cloth, reaching past the frame for the camera to shake over."""
    side = round(1.4 * size)
    shape = (side, side)
    kind = rng.integers(3)
    if kind == 0:
        pattern = _noise(rng, shape, (40, 5) if rng.random() < 0.5 else (5, 40))
    elif kind == 1:
        pattern = _noise(rng, shape, (12, 12))
    else:
        wave = np.tanh(3 * np.sin(np.arange(side) / size * rng.uniform(25, 50)))
        pattern = 0.8 * (wave[:, None] + wave)[..., None]
    pattern = pattern + 0.6 * _noise(rng, shape, (36, 36))
    colour = rng.uniform(90, 160) + rng.uniform(-25, 25, 3)
    pixels = np.dstack([colour * (1 + 0.11 * texture * pattern), np.ones(shape)])
    return Sprite(pixels.astype(np.float32), np.full(2, 0.2 * size))


def thing(name: str, colour: Colour, rng: np.random.Generator, size: int) -> Sprite:
    """An object, with its origin where it is grasped."""
    canvas = _Canvas(
        size, (-0.14, -0.32, 0.14, 0.1) if name in ("drawer", "cabinet") else (-0.1, -0.1, 0.1, 0.1)
    )
    if name == "cabinet":
        canvas.box(-0.135, -0.31, 0.135, -0.055, (95, 60, 35))
    elif name == "drawer":
        canvas.box(-0.115, -0.25, 0.115, -0.02, (175, 125, 75))
        canvas.box(-0.095, -0.23, 0.095, -0.05, (120, 85, 50))
        canvas.box(-0.035, -0.02, 0.035, 0.015, (40, 40, 45))
    elif name in ("bowl", "cup", "distractor"):
        radius = {"bowl": 0.095, "cup": 0.052, "distractor": 0.06}[name]
        canvas.disc(0, 0, radius, colour)
        canvas.disc(0, 0, 0.65 * radius, _shade(colour, 0.55))
    elif name == "sponge":
        canvas.box(-0.045, -0.06, 0.045, 0.05, colour)
        canvas.box(-0.045, -0.06, 0.045, -0.025, (25, 80, 45))
    else:
        canvas.box(-0.045, -0.045, 0.045, 0.045, _shade(colour, 0.75))
        canvas.box(-0.032, -0.032, 0.032, 0.032, colour)
    return canvas.finish(rng)


def body_parts(body: Body, rng: np.random.Generator, size: int) -> tuple[Sprite, Sprite]:
    """An arm that reaches up from below, with its origin between the fingers; and a finger."""
    arm = _Canvas(size, (-0.11, 0, 0.11, 1.1))
    finger = _Canvas(size, (-0.03, -0.05, 0.03, 0.11))
    if body == "human":
        skin = _shade((240, 175, 140), rng.uniform(0.7, 1.0))
        arm.disc(0, 0.14, 0.092, skin)
        arm.box(-0.075, 0.14, 0.075, 1.1, skin)
        finger.box(-0.02, -0.015, 0.02, 0.1, skin)
        finger.disc(0, -0.015, 0.02, skin)
        spots = _shade(skin, 0.7)
    else:
        shell, spots = (228, 231, 238), (120, 125, 145)
        arm.box(-0.095, 0.06, 0.095, 0.15, shell)
        arm.box(-0.078, 0.15, 0.078, 1.1, shell)
        finger.box(-0.018, -0.035, 0.018, 0.1, _shade(shell, 0.9))
    for y in np.arange(0.12, 1.1, 0.07):  # freckles or bolts
        arm.disc(rng.uniform(-0.045, 0.045), y + rng.uniform(-0.02, 0.02), 0.015, spots)
    return arm.finish(rng, 0.06), finger.finish(rng, 0.06)
