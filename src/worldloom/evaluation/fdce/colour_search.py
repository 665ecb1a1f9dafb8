"""Finding a small rigid thing in each frame, by the colours of its points.

A point tracker's patch on a held object is mostly fingers. It follows them where a model has left
the object behind, and loses the object at a true grasp. This looks at the object's pixels alone.
"""

import cv2
import numpy as np

from worldloom.evaluation.fdce.flow import sample

SUBPIXELS = 2
# In grey levels: the most that one point can differ by, and the mean past which the thing is lost.
WORST_POINT, LOST = 80, 55
NEARNESS = 20  # grey levels that a jump across the whole frame costs, to settle ties


def find_by_colour(video: np.ndarray, points: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """The shifts (T, 2) of a thing whose `points` (N, 2) are given in the video's first frame.

    Each frame is searched with the points that should be `visible` (T, N) in it. Where none is,
    or nothing matches, the thing stays where it was last found.
    """
    colours = sample(video[0].astype(np.float32), points[None].astype(np.float32))[0]
    corner = points.min(0)
    offsets = np.rint(SUBPIXELS * (points - corner)).astype(int)
    height, width = (SUBPIXELS * side for side in video.shape[1:3])
    places = (np.dstack(np.meshgrid(np.arange(width), np.arange(height))) + 0.5) / SUBPIXELS - 0.5
    shifts = np.zeros((len(video), 2))
    for time in range(1, len(video)):
        shifts[time] = shifts[time - 1]
        if not (seen := visible[0] & visible[time]).any():
            continue
        image = cv2.resize(video[time], (width, height)).astype(np.float32)
        image = np.pad(image, ((0, offsets[:, 1].max()), (0, offsets[:, 0].max()), (0, 0)), "edge")
        planes = np.ascontiguousarray(image.transpose(2, 0, 1))
        errors = np.zeros((height, width), np.float32)
        for (x, y), colour in zip(offsets[seen], colours[seen], strict=True):
            error = np.abs(planes[:, y : y + height, x : x + width] - colour[:, None, None]).max(0)
            errors += np.minimum(error, WORST_POINT) / seen.sum()
        jumps = np.linalg.norm(places - corner - shifts[time], axis=2) / min(video.shape[1:3])
        best = np.unravel_index((errors + NEARNESS * jumps).argmin(), errors.shape)
        if errors[best] < LOST:
            shifts[time] = places[best] - corner
    return shifts
