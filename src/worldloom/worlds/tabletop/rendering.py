"""Filming a script through a shaking camera, and noting what is where."""

from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat

from worldloom.pipeline.params import Section
from worldloom.worlds.tabletop import sprites
from worldloom.worlds.tabletop.skills import DRAWER_SHUT, LOOSE, Step
from worldloom.worlds.tabletop.sprites import BODY_PARTS, ORDER, Body, Colour, Sprite
from worldloom.worlds.tabletop.truth import foreground_tracks, part_points

FOLLOW_LAG = 0.5  # the share of its way that a following camera has left after a frame


class Nuisance(Section):
    """Strengths of what has nothing to do with the action. 0 is none and 1 is the usual.

    `follow` is the share of the hand's motion that the camera makes too.
    """

    shake: NonNegativeFloat
    lighting: NonNegativeFloat
    distractor: NonNegativeFloat
    texture: NonNegativeFloat
    follow: float = Field(default=0, ge=0, le=0.4)  # with more it would see past the table


@dataclass(frozen=True)
class Rendering:
    """`frames` (T, S, S, 3) uint8; `masks` (T, S, S) bool, of the body and what it holds; `tracks`
    (T, N, 2) in pixels, of points on the first mask; whether each is `visible` (T, N); and the
    `parts`' points, as `truth.part_points` gives them."""

    frames: np.ndarray
    masks: np.ndarray
    tracks: np.ndarray
    visible: np.ndarray
    parts: dict[str, np.ndarray]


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
    watched = steps[0].hand[:2]
    for frame, step in enumerate(steps):
        watched = step.hand[:2] + FOLLOW_LAG * (watched - step.hand[:2])
        shake[frame, :2] += nuisance.follow * (0.5 - watched)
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
    return Rendering(
        frames,
        masks,
        *foreground_tracks(labels, masks[0], placements, rng),
        part_points(labels, placements, [step.held for step in steps]),
    )
