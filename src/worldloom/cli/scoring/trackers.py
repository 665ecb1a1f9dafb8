"""The built-in tracker and a user's, behind one call."""

from collections.abc import Iterator

import numpy as np

from worldloom.cli.scoring.foregrounds import Foreground
from worldloom.motion.tracker import Tracks, track
from worldloom.pipeline.plugins import OwnClass, shape_of

PROTOCOL = (
    "A tracker is made as Name(). Its track(frames, points) takes frames (T, H, W, 3) uint8 and "
    "points (N, 2) as x and y, and returns (T, N, 2) with NaN where a point is hidden."
)


class Tracker:
    """`name` is a user's `module:Name`, or None for the built-in one."""

    def __init__(self, name: str | None) -> None:
        self.name = name
        if name:
            self.own = OwnClass.named(name, PROTOCOL)
            self.own.require_method("track", "frames", "points")
            self.model = self.own.make({}, {})

    def __call__(self, frames: Iterator[np.ndarray], foreground: Foreground) -> Tracks:
        seeds = foreground.seeds
        if not self.name or not len(seeds):
            return track(frames, seeds, foreground.mask())
        video = np.stack(list(frames))
        with self.own.trying("track(frames, points)"):
            found = self.model.track(video, seeds.copy())
            points = np.array(found.tolist() if hasattr(found, "tolist") else found, np.float32)
        if points.shape != (len(video), *seeds.shape):
            raise self.own.refusal(
                f"returns {shape_of(found)} for {len(video)} frames and {len(seeds)} points"
            )
        points[0] = np.where(np.isfinite(points[0]).all(1, keepdims=True), points[0], seeds)
        visible = np.isfinite(points.sum(2))
        return Tracks(points, visible, visible)
