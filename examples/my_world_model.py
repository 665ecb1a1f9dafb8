"""A video world model for `cdlam` to score. A real one would load its weights in `__init__`."""

import cv2
import numpy as np


class MyWorldModel:
    """It slides the whole picture as the robot's hand is told to move."""

    def __init__(self, gain: float = 1) -> None:
        self.gain = gain

    def rollout(self, frame: np.ndarray, commands: np.ndarray) -> np.ndarray:
        """The frames (T, H, W, 3) that follow a frame (H, W, 3) under commands (T, A)."""
        size = frame.shape[1::-1]
        offsets = self.gain * commands[:, :2].cumsum(0) * size
        return np.stack(
            [
                cv2.warpAffine(frame, np.c_[np.eye(2), offset], size, borderMode=cv2.BORDER_REFLECT)
                for offset in offsets
            ]
        )
