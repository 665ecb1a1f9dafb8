"""What moves in a video, with no model: the pixels that change, and a summary of the flow."""

from itertools import pairwise

import cv2
import numpy as np

from worldloom.evaluation.fdce.flow import flow, grey

CHANGED = 20  # grey levels, which compression alone seldom reaches
FLOW_SIDE, FLOW_CELLS = 64, 8


def changed_pixels(frames: np.ndarray) -> np.ndarray:
    """(T - 1, H, W) bool, for frames (T, H, W, 3) uint8."""
    red, green, blue = np.moveaxis(np.abs(np.diff(frames.astype(np.int16), axis=0)) > CHANGED, 3, 0)
    return red | green | blue


def flow_summary(frames: np.ndarray) -> np.ndarray:
    """(T - 1, 130): the flow of what moves most, and then that of each cell of a grid."""
    rows = []
    for pair in pairwise(grey(frame, FLOW_SIDE, FLOW_SIDE) for frame in frames):
        field = flow(*pair)
        weights = np.square(field).sum(2, keepdims=True) + 1e-6
        cells = cv2.resize(field, (FLOW_CELLS, FLOW_CELLS), interpolation=cv2.INTER_AREA)
        rows.append([*(field * weights).sum((0, 1)) / weights.sum(), *cells.ravel()])
    return np.array(rows)
