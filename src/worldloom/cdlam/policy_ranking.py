"""Whether a world model ranks policies as the simulator does."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

from worldloom.cdlam.rollouts import VideoModel
from worldloom.motion.colour_search import find_by_colour
from worldloom.pipeline.progress import progress
from worldloom.sources.video import resized
from worldloom.worlds.tabletop.dataset import TabletopConfig
from worldloom.worlds.tabletop.policies import SKILLS, Scene, stage_scene

# Points on the block, in frame widths from its centre.
ON_THE_BLOCK = 0.016 * np.mgrid[-1:2, -2:3].reshape(2, -1).T
STREAM = 2  # of the world's random numbers, after those of its two bodies


def _distance(scene: Scene, video: np.ndarray) -> float:
    """The block's last distance from the bowl in a video (T, H, W, 3), in frame widths."""
    size = np.array(video.shape[2:0:-1])
    points = (scene.block + ON_THE_BLOCK) * size - 0.5
    shifts = find_by_colour(video, points, np.ones((len(video), len(points)), bool))
    return float(np.linalg.norm(scene.block + shifts[-1] / size - scene.bowl))


def policy_outcomes(
    acwm: VideoModel,
    bridge: Callable,
    world: TabletopConfig,
    size: tuple[int, int],
    scenes: int,
    frames: int,
    seed: int,
) -> pd.DataFrame:
    """A row a scene and skill: the block's last distance from the bowl, `true` and `imagined`."""
    rows = []
    streams = np.random.default_rng([seed, STREAM]).spawn(scenes)
    with Parallel(n_jobs=-1, prefer="threads") as parallel:
        for number, rng in enumerate(progress(streams, "trying policies", "scene")):
            scene = stage_scene(world.nuisance_of("robot"), world.size, frames, rng)
            first = resized(scene.frame, size)[None].repeat(len(SKILLS), 0)
            videos = np.concatenate(
                [first[:, None], acwm.rollout(first, bridge(scene.commands), number)], 1
            )
            imagined = parallel(delayed(_distance)(scene, video) for video in videos)
            rows += [
                (f"scene {number}", *row)
                for row in zip(SKILLS, scene.distances, imagined, strict=True)
            ]
    return pd.DataFrame(rows, columns=["episode", "skill", "true", "imagined"])
