"""Signs that a mask is not the foreground."""

import cv2
import numpy as np

SHADOW = "may be a shadow"
MISSES_MOTION = "misses most of the motion"
FAINT = "rests on faint motion"
SLIVER = "is a sliver"
TOO_LARGE = "covers most of the frame"

MIN_THICKNESS = 0.04  # of the frame's shorter side
MAX_AREA = 0.6
# A shadow takes between these shares of the light, in log units, and evenly.
DARKENING = (0.1, 1.6)
UNEVENNESS = 0.35
SHADED_SHARE = 0.6


def is_shadow(mask: np.ndarray, first: np.ndarray, later: np.ndarray) -> bool:
    """Whether a mask (h, w) of the `first` frame is only a darker version of what `later` frames
    (n, h, w, 3) show there. A grey object on a plain white ground looks the same."""
    inner = cv2.erode(mask.astype(np.uint8), np.ones((3, 3))) > 0
    if not (len(later) and inner.any()):
        return False
    by_channel = np.log((np.median(later[:, inner], 0) + 4) / (first[inner] + 4.0))
    darkening = by_channel.mean(1)
    same_hue = np.ptp(by_channel, axis=1) < 0.1 + 0.25 * darkening
    even = np.abs(darkening - np.median(darkening)) < UNEVENNESS
    shaded = (darkening > DARKENING[0]) & (darkening < DARKENING[1]) & same_hue & even
    return bool(shaded.mean() > SHADED_SHARE)


def shape_doubts(mask: np.ndarray) -> list[str]:
    depth = cv2.distanceTransform(np.pad(mask, 1).astype(np.uint8), cv2.DIST_L2, 3).max()
    found = {SLIVER: 2 * depth < MIN_THICKNESS * min(mask.shape), TOO_LARGE: mask.mean() > MAX_AREA}
    return [doubt for doubt, holds in found.items() if holds]
