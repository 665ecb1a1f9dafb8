"""What plain optical flow says of each step of a video."""

from itertools import pairwise

import cv2
import numpy as np

from worldloom.motion.flow import flow, grey

FLOW_SIDE, FLOW_CELLS = 64, 8


def flow_summary(frames: np.ndarray) -> np.ndarray:
    """(T - 1, 130): the flow of what moves most, and then that of each cell of a grid."""
    rows = []
    for pair in pairwise(grey(frame, FLOW_SIDE, FLOW_SIDE) for frame in frames):
        field = flow(*pair)
        weights = np.square(field).sum(2, keepdims=True) + 1e-6
        cells = cv2.resize(field, (FLOW_CELLS, FLOW_CELLS), interpolation=cv2.INTER_AREA)
        rows.append([*(field * weights).sum((0, 1)) / weights.sum(), *cells.ravel()])
    return np.array(rows)
