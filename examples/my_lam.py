"""A latent action model for `cdlam` to test. A real one would load its weights in `__init__`."""

import cv2
import numpy as np


class MyLam:
    """Its latent is how far the centre of the brightest pixels has moved."""

    def __init__(self, share: float = 0.1) -> None:
        self.share = share

    def encode(self, frames: np.ndarray) -> np.ndarray:
        """The latent actions (T - 1, 2) between frames (T, H, W, 3) uint8."""
        greys = [cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY) for frame in frames]
        centres = [np.argwhere(grey >= np.quantile(grey, 1 - self.share)).mean(0) for grey in greys]
        return np.diff(centres, axis=0)
