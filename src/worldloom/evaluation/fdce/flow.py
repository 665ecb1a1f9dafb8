"""Dense optical flow, moving images along it, and the camera's share of it."""

import threading
from functools import lru_cache

import cv2
import numpy as np

CAMERA_SAMPLES = 20  # along the shorter side
CAMERA_NOISE = 0.4  # pixels of flow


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
    matrix, _ = cv2.estimateAffine2D(starts, ends, ransacReprojThreshold=CAMERA_NOISE, maxIters=200)
    return np.zeros_like(motion) if matrix is None else cv2.transform(grid, matrix) - grid


def mismatch(source: np.ndarray, target: np.ndarray, motion: np.ndarray, window: int) -> np.ndarray:
    """(H, W) in grey levels: how unlike each pixel's window is to where `motion` takes it."""
    errors = cv2.absdiff(source, pulled_back(target, motion)).astype(np.float32)
    return cv2.blur(errors, (window, window))
