"""Dense optical flow, moving images along it, and what moves apart from the camera."""

import threading
from collections.abc import Sequence
from functools import lru_cache

import cv2
import numpy as np

CAMERA_SAMPLES = 20  # along the shorter side
# In pixels of the flow: slower than this is noise.
MIN_SPEED = 0.4
# Slower than this share of the fastest part is the blur around it.
MIN_SHARE_OF_FASTEST = 0.35
MIN_GAIN = 2  # grey levels by which the flow must match better than the camera
GAP = 0.05  # closed in a region, as a share of the shorter side
MIN_AREA = 0.001  # of the frame


@lru_cache(64)
def _estimator(thread: int, shape: tuple[int, ...]) -> cv2.DISOpticalFlow:
    """An estimator keeps buffers and adapts to the image's size, so it is not shared."""
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    estimator.setFinestScale(0)
    estimator.setPatchStride(4)
    estimator.setGradientDescentIterations(12)
    estimator.setVariationalRefinementIterations(1)
    return estimator


def scaled_within(image: np.ndarray, min_side: int, max_side: int) -> np.ndarray:
    """Scaled only as far as brings its shorter side within the bounds."""
    side = min(image.shape[:2])
    scale = min(max(side, min_side), max_side) / side
    size = round(image.shape[1] * scale), round(image.shape[0] * scale)
    method = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
    return cv2.resize(np.ascontiguousarray(image), size, interpolation=method)


def grey(frame: np.ndarray, min_side: int, max_side: int) -> np.ndarray:
    image = cv2.cvtColor(np.ascontiguousarray(frame), cv2.COLOR_RGB2GRAY)
    return scaled_within(image, min_side, max_side)


def flow(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """(H, W, 2): how far in x and y each pixel of grey `source` has moved in `target`."""
    return _estimator(threading.get_ident(), source.shape).calc(source, target, None)  # type: ignore[call-overload]


@lru_cache(64)
def pixel_grid(height: int, width: int) -> np.ndarray:
    """(H, W, 2): each pixel's x and y."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


def sample(image: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The image's values at `points` (h, w, 2), with its edge carried on past the frame."""
    return cv2.remap(image, points, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def pulled_back(target: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """`target` as seen from the source frame of the flow `motion`."""
    return sample(target, pixel_grid(*motion.shape[:2]) + motion)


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
