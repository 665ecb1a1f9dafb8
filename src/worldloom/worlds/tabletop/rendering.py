"""Filming a script through a shaking camera, and noting what is where."""

from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import NonNegativeFloat

from worldloom.pipeline.params import Section
from worldloom.worlds.tabletop import sprites
from worldloom.worlds.tabletop.skills import DRAWER_SHUT, LOOSE, Step
from worldloom.worlds.tabletop.sprites import Body, Colour, Sprite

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
TRUE_TRACKS = 16
EDGE = 0.03  # of the frame: true tracks start as far inside the mask as those that FDCE scores


class Nuisance(Section):
    """Strengths of what has nothing to do with the action. 0 is none and 1 is the usual."""

    shake: NonNegativeFloat
    lighting: NonNegativeFloat
    distractor: NonNegativeFloat
    texture: NonNegativeFloat


@dataclass(frozen=True)
class Rendering:
    """`frames` (T, S, S, 3) uint8; `masks` (T, S, S) bool, of the body and what it holds; `tracks`
    (T, N, 2) in pixels, of points on the first mask; and whether each is `visible` (T, N)."""

    frames: np.ndarray
    masks: np.ndarray
    tracks: np.ndarray
    visible: np.ndarray


def _rigid(x: float, y: float, angle: float = 0) -> np.ndarray:
    cos = np.cos(angle)
    sin = np.sin(angle)
    return np.array([[cos, -sin, x], [sin, cos, y], [0, 0, 1]])


def _wander(rng: np.random.Generator, frames: int, width: int, memory: float) -> np.ndarray:
    """(frames, width) of noise that keeps `memory` of its last value, with steps near 1."""
    path = rng.standard_normal((frames, width))
    for frame in range(1, frames):
        path[frame] += memory * path[frame - 1]
    return path


def _placements(
    steps: list[Step], nuisance: Nuisance, rng: np.random.Generator, size: int
) -> np.ndarray:
    """(T, parts, 3, 3): from pixels around each part's origin to pixels of the frame."""
    shakiness = nuisance.shake * rng.uniform(0.3, 1.4) * np.array([0.007, 0.007, 0.002])
    shake = shakiness * _wander(rng, len(steps), 3, 0.7)
    edge = rng.choice([0.07, 0.93])
    phase = rng.uniform(0, 2 * np.pi)
    rate = rng.uniform(0.1, 0.2)
    placements = []
    for frame, step in enumerate(steps):
        hand = _rigid(*step.hand[:3])
        spread = 0.075 - 0.02 * step.hand[3]
        swing = 0.2 * nuisance.distractor * np.sin(phase + rate * frame)
        poses = {name: _rigid(*pose) for name, pose in step.poses.items()} | {
            "table": _rigid(0, 0),
            "distractor": _rigid(edge, 0.35 + swing),
            "cabinet": _rigid(step.poses["drawer"][0], DRAWER_SHUT),
            "left": hand @ _rigid(-spread, 0),
            "right": hand @ _rigid(spread, 0),
            "arm": hand,
        }
        placements.append(_rigid(*shake[frame]) @ np.stack([poses[name] for name in ORDER]))
    scaled = np.stack(placements)
    scaled[..., :2, 2] *= size
    return scaled


def _paste(
    image: np.ndarray, labels: np.ndarray, label: int, sprite: Sprite, at: np.ndarray
) -> None:
    matrix = at @ _rigid(*-sprite.origin)
    height, width = sprite.pixels.shape[:2]
    corners = matrix[:2] @ np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
    (left, right), (top, bottom) = (
        np.stack([corners.min(1), corners.max(1) + 1], 1).clip(0, len(image)).astype(int)
    )
    if left < right and top < bottom:
        moved = (_rigid(-left, -top) @ matrix)[:2]
        layer = cv2.warpAffine(sprite.pixels, moved, (right - left, bottom - top))
        area = np.s_[top:bottom, left:right]
        image[area] += layer[..., :3] - layer[..., 3:] * image[area]
        labels[area][layer[..., 3] > 0.5] = label


def _true_tracks(
    labels: np.ndarray, first_mask: np.ndarray, placements: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    size = len(first_mask)
    inner = cv2.erode(first_mask.astype(np.uint8), np.ones((2 * int(EDGE * size) + 1,) * 2))
    rows, columns = rng.choice(np.argwhere(inner), TRUE_TRACKS).T
    parts = labels[0, rows, columns]
    motions = placements[:, parts] @ np.linalg.inv(placements[0, parts])
    tracks = np.einsum("tnij,jn->tni", motions, [columns, rows, np.ones(TRUE_TRACKS)])[..., :2]
    x, y = np.rint(tracks).astype(int).clip(0, size - 1).transpose(2, 0, 1)
    inside = ((tracks >= 0) & (tracks <= size - 1)).all(2)
    return tracks.astype(np.float32), inside & (
        labels[np.arange(len(labels))[:, None], y, x] == parts
    )


def render(
    steps: list[Step],
    body: Body,
    colours: dict[str, Colour],
    nuisance: Nuisance,
    size: int,
    rng: np.random.Generator,
) -> Rendering:
    arm, finger = sprites.body_parts(body, rng, size)
    appearance = {
        "table": sprites.table(rng, size, nuisance.texture),
        "arm": arm,
        "left": finger,
        "right": finger,
    }
    for name in ("distractor", "drawer", "cabinet", *LOOSE):
        appearance[name] = sprites.thing(name, colours.get(name, (0, 0, 0)), rng, size)
    if not nuisance.distractor:
        del appearance["distractor"]
    placements = _placements(steps, nuisance, rng, size)
    light = np.exp(0.015 * nuisance.lighting * _wander(rng, len(steps), 1, 0.95))

    frames = np.empty((len(steps), size, size, 3), np.uint8)
    labels = np.zeros(frames.shape[:3], np.uint8)
    masks = np.empty(frames.shape[:3], bool)
    for frame, step in enumerate(steps):
        image = np.zeros((size, size, 3), np.float32)
        for label, name in enumerate(ORDER):
            if name in appearance:
                _paste(image, labels[frame], label, appearance[name], placements[frame, label])
        frames[frame] = cv2.convertScaleAbs(image, alpha=light[frame, 0])
        masks[frame] = np.array([name in (*BODY_PARTS, step.held) for name in ORDER])[labels[frame]]
    return Rendering(frames, masks, *_true_tracks(labels, masks[0], placements, rng))
