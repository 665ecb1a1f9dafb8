"""Showing a frame as a player does, by the video's display matrix."""

import av
import cv2
import numpy as np

UPRIGHT = np.eye(2)


def display_matrix(frame: av.VideoFrame) -> np.ndarray:
    """(2, 2): a stored pixel's (x, y) times this is where it is shown. Scale is left out."""
    stated = frame.side_data.get("DISPLAYMATRIX")
    if stated is None:
        return UPRIGHT
    matrix = np.frombuffer(bytes(stated), np.int32).reshape(3, 3)[:2, :2].astype(float)
    scales = np.linalg.norm(matrix, axis=0)
    return matrix / scales if scales.all() else UPRIGHT


def displayed(pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Quarter turns and mirrors are exact. Any other angle turns the picture within its frame."""
    (a, b), (c, d) = whole = np.rint(matrix).astype(int)
    if np.abs(matrix - whole).max() < 0.02:
        return pixels[::d, ::a] if a else pixels.swapaxes(0, 1)[::b, ::c]
    size = pixels.shape[1::-1]
    centre = (np.array(size) - 1) / 2
    return cv2.warpAffine(pixels, np.column_stack([matrix.T, centre - centre @ matrix]), size)
