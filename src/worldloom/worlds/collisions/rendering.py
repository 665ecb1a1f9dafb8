"""Frames and true masks of a scene, seen from above."""

from functools import cache

import cv2
import numpy as np

from worldloom.worlds.collisions.physics import CUBE_HALF_SIDE, RADIUS, Body

RGB = {
    "gray": (150, 150, 150),
    "red": (200, 40, 40),
    "blue": (45, 80, 220),
    "green": (35, 150, 45),
    "brown": (135, 80, 30),
    "yellow": (235, 215, 50),
    "cyan": (45, 205, 205),
    "purple": (145, 45, 195),
}
TABLE_RGB = (62, 62, 68)
SPRITE_HALF_WIDTH = 1.5 * RADIUS  # holds a cube at any angle


@cache
def _sprite(color: str, material: str, shape: str, pixels: int) -> np.ndarray:
    """(pixels, pixels, 4) uint8: colour premultiplied by coverage, then coverage."""
    axis = np.linspace(-SPRITE_HALF_WIDTH, SPRITE_HALF_WIDTH, 4 * pixels)
    x, y = np.meshgrid(axis, axis)
    if shape == "cube":
        reach = np.maximum(np.abs(x), np.abs(y)) / CUBE_HALF_SIDE
        shade = np.ones_like(reach)
    else:
        reach = np.hypot(x, y) / RADIUS
        dome = 0.55 + 0.5 * np.sqrt(np.clip(1 - reach**2, 0, 1))
        shade = dome if shape == "sphere" else np.where(np.abs(reach - 0.62) < 0.12, 0.45, 1.0)
    colour = shade[..., None] * np.array(RGB[color])
    if material == "metal":
        gleam = 0.8 * np.exp(-(((x + y) / (0.3 * RADIUS)) ** 2))[..., None]
        colour += gleam * (255 - colour)
    inside = (reach <= 1)[..., None]
    fine = np.concatenate([colour.clip(0, 255), np.full_like(inside, 255, float)], -1) * inside
    return cv2.resize(fine.astype(np.uint8), (pixels, pixels), interpolation=cv2.INTER_AREA)


def textured_floor(rng: np.random.Generator, size: int) -> np.ndarray:
    """(size, size, 3) uint8: planks of random tints and slant, under blotches and grain."""
    y, x = np.indices((size, size)) / size
    slant = rng.uniform(0, np.pi)
    across = (x * np.cos(slant) + y * np.sin(slant)) * rng.uniform(4, 9) + rng.random()
    tints = rng.normal(0, 12, (32, 1)) + rng.normal(0, 5, (32, 3))
    floor = rng.uniform(65, 115, 3) + tints[np.floor(across).astype(int)]
    for cells in (5, 14, 40):
        noise = rng.normal(0, 10, (cells, cells, 1)) + rng.normal(0, 6, (cells, cells, 3))
        floor += cv2.resize(noise, (size, size), interpolation=cv2.INTER_CUBIC)
    floor[across % 1 < 0.08] *= 0.6
    return floor.clip(0, 255).astype(np.uint8)


def render(
    bodies: list[Body], poses: np.ndarray, size: int, floor: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Frames (T, size, size, 3) uint8 and labels (T, size, size): object i is i + 1."""
    pixels = 2 * round(SPRITE_HALF_WIDTH * size)
    padded = size + 2 * pixels  # a margin lets an object be partly in view
    frames = np.tile(np.array(TABLE_RGB, np.uint8), (len(poses), padded, padded, 1))
    view = slice(None), slice(pixels, -pixels), slice(pixels, -pixels)
    if floor is not None:
        frames[view] = floor
    labels = np.zeros(frames.shape[:3], np.uint8)
    middle = ((pixels - 1) / 2,) * 2
    for index, body in enumerate(bodies):
        sprite = _sprite(body.color, body.material, body.shape, pixels)
        for frame, (x, y, angle) in enumerate(poses[:, index]):
            left, top = x * size + pixels / 2, y * size + pixels / 2
            if not (0 <= left < size + pixels and 0 <= top < size + pixels):
                continue
            turn = cv2.getRotationMatrix2D(middle, -np.degrees(angle), 1)
            turn[:, 2] += left % 1, top % 1
            placed = cv2.warpAffine(sprite, turn, (pixels, pixels))
            box = frame, slice(int(top), int(top) + pixels), slice(int(left), int(left) + pixels)
            cover = placed[..., 3:] / np.float32(255)
            frames[box] = np.minimum(placed[..., :3] + frames[box] * (1 - cover), 255)
            labels[box][cover[..., 0] > 0.5] = index + 1
    return np.ascontiguousarray(frames[view]), labels[view]
