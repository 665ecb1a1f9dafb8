"""Which pixels of a clip's first frame go on to move by themselves."""

from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from worldloom.evaluation.fdce.flow import (
    flow,
    mismatch,
    pixel_grid,
    pulled_back,
    sample,
    scaled_within,
)

SIDE = 128  # the shorter side at which motion is measured; speeds are in its pixels a frame
BORDER = 0.12  # of that side
# A further plane of the scene must explain this share of the border. An arm covers less.
MIN_BORDER_SHARE = 0.15
PLANES = 3
NOISE_SPEED = 0.3
TOP = 0.998  # the quantile that stands for a map's peak
OTHER_COLOUR = 25  # grey levels from a pixel's first colour, past which its chain is not trusted
# Chains decay, and are swept along by what passes. So early motion counts most: weights fall by a
# factor of e in this many frames of motion.
HORIZON = 8
MIN_PEAK = 0.2  # under this, nothing moves
LATER_FRAMES = 12
MAX_CAMERA_SHIFT = 0.05  # of the side, for a frame to be compared with the first pixel by pixel


@dataclass(frozen=True)
class ClipMotion:
    """A clip at a small size (h, w). `saliency` is in 0..1, and is 1 for what moves most.

    `strength` is the share of the clip's motion in which that takes part, in 0..1.
    `later` (n, h, w, 3) are frames from all along the clip, brought to the `first` one's view and
    exposure. There are none if the camera moves far.
    """

    first: np.ndarray
    saliency: np.ndarray
    strength: float
    later: np.ndarray


def scene_flows(motion: np.ndarray) -> tuple[list[np.ndarray], float]:
    """Flows (h, w, 2) of the planes that explain the border, the largest first, and their noise."""
    grid = pixel_grid(*motion.shape[:2])
    band = round(BORDER * SIDE)
    border = np.zeros(motion.shape[:2], bool)
    border[2::4, 2::4] = True
    border[band:-band, band:-band] = False
    starts = grid[border]
    ends = starts + motion[border]
    fewest = MIN_BORDER_SHARE * len(starts)
    noise = NOISE_SPEED + 0.05 * float(np.median(np.linalg.norm(motion[border], axis=1)))
    planes: list[np.ndarray] = []
    while len(planes) < PLANES and len(starts) >= fewest:
        matrix, inliers = cv2.findHomography(starts, ends, cv2.RANSAC, noise, maxIters=100)
        if matrix is None or (planes and inliers.sum() < fewest):
            break
        planes.append(cv2.perspectiveTransform(grid, matrix) - grid)
        if np.abs(planes[0]).mean() < NOISE_SPEED / 3:  # a fixed camera has no parallax
            break
        starts, ends = (points[inliers[:, 0] == 0] for points in (starts, ends))
    return planes or [np.zeros_like(motion)], noise


def _own_speed(source: np.ndarray, target: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """(h, w): how fast each pixel moves other than with the scene."""
    planes, noise = scene_flows(motion)
    speed = np.min([cv2.magnitude(*cv2.split(motion - plane)) for plane in planes], 0)
    by_flow, by_camera = (mismatch(source, target, way, 5) for way in (motion, planes[0]))
    # Flow spreads over plain ground beside a mover, where standing still matches as well.
    return np.maximum(speed - noise / 2, 0) * np.clip((by_camera - 0.7 * by_flow) / 3, 0, 1)


def _registered(first: np.ndarray, image: np.ndarray) -> np.ndarray | None:
    greys = (cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY) for picture in (first, image))
    camera = scene_flows(flow(*greys))[0][0]
    if not np.median(np.linalg.norm(camera, axis=2)) <= MAX_CAMERA_SHIFT * SIDE:
        return None
    warped = pulled_back(image, camera).astype(np.float32)
    return warped * np.median((first[::4, ::4] + 4.0) / (warped[::4, ::4] + 4), (0, 1))


def clip_motion(
    frames: Iterable[np.ndarray], length: int, later_frames: int = LATER_FRAMES
) -> ClipMotion:
    """Follow every pixel of the first of `length` RGB frames by chained flow, and sum its speed."""
    images = (scaled_within(frame, SIDE, SIDE) for frame in frames)
    first = next(images)
    previous = cv2.cvtColor(first, cv2.COLOR_RGB2GRAY)
    colours = cv2.blur(first, (3, 3))
    places = pixel_grid(*previous.shape)
    far_corner = tuple(places[-1, -1].tolist())
    followed = np.ones(previous.shape, np.float32)
    moved = np.zeros_like(followed)
    counted = np.zeros_like(followed)
    elapsed = 0.0
    kept_times = np.linspace(0, length - 1, later_frames + 1).round()
    later = []
    for time, image in enumerate(images, 1):
        if time in kept_times:
            later.append(_registered(first, image))
        if elapsed > 5 * HORIZON:
            continue
        current = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        motion = flow(previous, current)
        speed = sample(_own_speed(previous, current, motion), places)
        places = places + sample(motion, places)
        change = cv2.absdiff(sample(cv2.blur(image, (3, 3)), places), colours).mean(2)
        inside = cv2.inRange(places, (0, 0), far_corner) > 0
        still_followed = followed * inside * np.clip(2 - change / OTHER_COLOUR, 0, 1)
        weights = (followed + still_followed) / 2
        fastest = np.quantile(speed * weights, TOP)
        activity = fastest**2 / (fastest**2 + NOISE_SPEED**2)
        weights *= activity * np.exp(-elapsed / HORIZON)
        moved += weights * speed**2 / (speed**2 + max(NOISE_SPEED, 0.4 * fastest) ** 2)
        counted += weights
        elapsed += activity
        followed = still_followed
        previous = current
    saliency = moved / (counted + 0.1 * counted.max() + 0.05)
    peak = np.quantile(saliency, TOP)
    registered = [image for image in later if image is not None]
    return ClipMotion(
        first,
        np.minimum(saliency / peak, 1) if peak > MIN_PEAK else np.zeros_like(saliency),
        float(peak),
        np.stack(registered)
        if later and len(registered) == len(later)
        else np.empty((0, *first.shape)),
    )
