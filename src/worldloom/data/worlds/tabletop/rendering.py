"""Filming a script through a shaking camera, and the true masks and tracks of that video.

`labels` (T, S, S) give each pixel's part, by its place in ORDER. `placements` (T, parts, 3, 3) lead
from pixels around a part's origin to those of the frame.
"""

from dataclasses import dataclass
from itertools import product

import cv2
import numpy as np
from pydantic import Field, NonNegativeFloat

from worldloom.data.worlds.tabletop import sprites
from worldloom.data.worlds.tabletop.skills import DRAWER_SHUT, LOOSE, Step
from worldloom.data.worlds.tabletop.sprites import BODY_PARTS, ORDER, Body, Colour, Sprite
from worldloom.pipeline.params import Section

TRUE_TRACKS = 16
EDGE = 0.03  # of the frame: true tracks start as far inside the mask as those that FDCE scores
SPACING = 1 / 64  # of the frame, between the points on a thing
FOLLOW_LAG = 0.5  # the share of its way that a following camera has left after a frame


def _grid(left: float, top: float, right: float, bottom: float) -> np.ndarray:
    """Points (n, 2) that cover a box, clear of its edge."""
    xs = np.arange(left + SPACING / 2, right - SPACING / 4, SPACING)
    ys = np.arange(top + SPACING / 2, bottom - SPACING / 4, SPACING)
    return np.array(list(product(xs, ys)))


def _disc(radius: float) -> np.ndarray:
    points = _grid(-radius, -radius, radius, radius)
    return points[np.linalg.norm(points, axis=1) < radius - SPACING / 4]


# In frame widths from each part's origin. The bowl is never handled.
POINTS_ON = {
    "arm": np.array(list(product((-0.035, 0.035), (0.11, 0.18, 0.25, 0.32)))),
    "drawer": _grid(-0.115, -0.07, 0.115, -0.02),
    "block": _grid(-0.045, -0.045, 0.045, 0.045),
    "cube": _grid(-0.045, -0.045, 0.045, 0.045),
    "sponge": _grid(-0.045, -0.06, 0.045, 0.05),
    "cup": _disc(0.052),
}


def _visible(labels: np.ndarray, tracks: np.ndarray, parts: np.ndarray) -> np.ndarray:
    size = labels.shape[1]
    x, y = np.rint(tracks).astype(int).clip(0, size - 1).transpose(2, 0, 1)
    inside = ((tracks >= 0) & (tracks <= size - 1)).all(2)
    return inside & (labels[np.arange(len(labels))[:, None], y, x] == parts)


def foreground_tracks(
    labels: np.ndarray, first_mask: np.ndarray, placements: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Tracks (T, N, 2) of random points in the first mask, and whether each is visible (T, N)."""
    size = len(first_mask)
    inner = cv2.erode(first_mask.astype(np.uint8), np.ones((2 * int(EDGE * size) + 1,) * 2))
    rows, columns = rng.choice(np.argwhere(inner), TRUE_TRACKS).T
    parts = labels[0, rows, columns]
    motions = placements[:, parts] @ np.linalg.inv(placements[0, parts])
    tracks = np.einsum("tnij,jn->tni", motions, [columns, rows, np.ones(TRUE_TRACKS)])[..., :2]
    return tracks.astype(np.float32), _visible(labels, tracks, parts)


def part_points(
    labels: np.ndarray, placements: np.ndarray, held: list[str | None]
) -> dict[str, np.ndarray]:
    """`points` (T, N, 2) on the arm and on all that it can handle, and for each frame and point
    whether it is visible, on the body, and on what is `held`."""
    names = [name for name, points in POINTS_ON.items() for _ in points]
    parts = np.array([ORDER.index(name) for name in names])
    offsets = labels.shape[1] * np.concatenate(list(POINTS_ON.values()))
    points = np.einsum(
        "tnij,nj->tni", placements[:, parts, :2], np.c_[offsets, np.ones(len(names))]
    )
    return {
        "points": points.astype(np.float32),
        "points_visible": _visible(labels, points, parts),
        "points_on_body": np.array([[name == "arm" for name in names]] * len(held)),
        "points_held": np.array([[name == thing for name in names] for thing in held]),
    }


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
