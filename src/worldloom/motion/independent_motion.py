"""Finding what moves by itself, once the camera's motion is taken away."""

from collections.abc import Sequence

import cv2
import numpy as np

from worldloom.motion.flow import flow, pixel_grid, pulled_back

CAMERA_SAMPLES = 20  # along the shorter side
# In pixels of the flow: slower than this is noise.
MIN_SPEED = 0.4
# Slower than this share of the fastest part is the blur around it.
MIN_SHARE_OF_FASTEST = 0.35
MIN_GAIN = 2  # grey levels by which the flow must match better than the camera
GAP = 0.05  # closed in a region, as a share of the shorter side
MIN_AREA = 0.001  # of the frame


def camera_flow(motion: np.ndarray) -> np.ndarray:
    """The affine motion (H, W, 2) that most of a flow agrees on."""
    grid = pixel_grid(*motion.shape[:2])
    step = max(1, min(motion.shape[:2]) // CAMERA_SAMPLES)
    starts = grid[::step, ::step].reshape(-1, 2)
    ends = starts + motion[::step, ::step].reshape(-1, 2)
    matrix, _ = cv2.estimateAffine2D(starts, ends, ransacReprojThreshold=MIN_SPEED, maxIters=200)
    return np.zeros_like(motion) if matrix is None else cv2.transform(grid, matrix) - grid


class Step:
    """The motion from one grey frame to another."""

    def __init__(self, source: np.ndarray, target: np.ndarray) -> None:
        self.flow = flow(source, target)
        camera = camera_flow(self.flow)
        # (H, W) each: how far a pixel moves other than with the camera, and how badly it matches
        # the target if it follows the flow, or the camera.
        self.own_speed = cv2.magnitude(*cv2.split(self.flow - camera))
        self.errors = [
            cv2.blur(cv2.absdiff(source, pulled_back(target, way)).astype(np.float32), (3, 3))
            for way in (self.flow, camera)
        ]


def main_mover(steps: Sequence[Step]) -> np.ndarray:
    """(H, W) bool: the region with the most motion in all the steps from one frame, if any."""
    speed = np.min([step.own_speed for step in steps], 0)
    fastest = np.quantile(speed[::2, ::2], 0.99)
    moving = (speed > max(MIN_SPEED, MIN_SHARE_OF_FASTEST * fastest)).astype(np.uint8)
    _, regions = cv2.connectedComponents(cv2.morphologyEx(moving, cv2.MORPH_OPEN, np.ones((3, 3))))
    # Flow spreads over plain ground beside a mover, where standing still matches just as well.
    evident = np.min([step.errors[1] - step.errors[0] for step in steps], 0) > MIN_GAIN
    motion = np.bincount(regions.ravel(), (speed * (evident & (regions > 0))).ravel())
    found = ((regions == motion.argmax()) & (regions > 0) & evident).astype(np.uint8)
    gap = np.ones((2 * round(GAP * min(speed.shape) / 2) + 1,) * 2)
    return (cv2.morphologyEx(found, cv2.MORPH_CLOSE, gap) > 0) & (found.mean() >= MIN_AREA)
