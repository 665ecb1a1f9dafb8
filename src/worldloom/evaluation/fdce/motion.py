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


def coarse_flow(frames: np.ndarray) -> np.ndarray:
    """(T - 1, h, w, 2) in 16 bits: x and y in half frames, for cells of 4 pixels or more."""
    greys = [grey(frame, FLOW_SIDE, 2 * FLOW_SIDE) for frame in frames]
    sides = np.array(greys[0].shape[::-1])
    cells = (sides // 4).tolist()
    fields = [
        cv2.resize(flow(*pair), cells, interpolation=cv2.INTER_AREA) for pair in pairwise(greys)
    ]
    return (np.reshape(fields, (-1, *cells[::-1], 2)) * 2 / sides).astype(np.float16)


def flow_summary(frames: np.ndarray) -> np.ndarray:
    """(T - 1, 130): the flow of what moves most, and then that of each cell of a grid."""
    rows = []
    for pair in pairwise(grey(frame, FLOW_SIDE, FLOW_SIDE) for frame in frames):
        field = flow(*pair)
        weights = np.square(field).sum(2, keepdims=True) + 1e-6
        cells = cv2.resize(field, (FLOW_CELLS, FLOW_CELLS), interpolation=cv2.INTER_AREA)
        rows.append([*(field * weights).sum((0, 1)) / weights.sum(), *cells.ravel()])
    return np.array(rows)
