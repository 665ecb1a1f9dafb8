"""A point tracker for `worldloom fdce --tracker my_tracker:MyTracker`: plain Lucas-Kanade."""

import cv2
import numpy as np


class MyTracker:
    def track(self, frames: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Frames (T, H, W, 3) uint8 and points (N, 2), x and y, to tracks (T, N, 2)."""
        tracks = np.full((len(frames), *points.shape), np.nan, np.float32)
        tracks[0] = points
        visible = np.ones(len(points), bool)
        for time in range(1, len(frames)):
            before, after = frames[time - 1 : time + 1]
            points, found, _ = cv2.calcOpticalFlowPyrLK(before, after, points, points.copy())
            visible &= found[:, 0] > 0
            tracks[time, visible] = points[visible]
        return tracks
