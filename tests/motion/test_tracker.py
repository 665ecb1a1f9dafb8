import numpy as np
from helpers import sliding_patch

from worldloom.motion.tracker import track

TIME = np.arange(49)[:, None]


def test_it_stays_within_a_pixel_over_49_frames_with_shake_and_changing_light():
    offsets = TIME * [2.3, 0.9] + 9 * np.sin(TIME / [3, 4])
    shake = np.cumsum(np.random.default_rng(0).normal(0, 0.5, (49, 2)) * (TIME > 0), 0)
    frames = sliding_patch(offsets, shake, (240, 320)) * (1 - TIME / 250)[..., None, None]
    points = np.array([[30, 40], [50, 60], [40, 50], [280, 200]], np.float32)
    true = points + shake[:, None] + offsets[:, None] * [[1], [1], [1], [0]]
    tracks = track(iter(frames.astype(np.uint8)), points)
    assert np.linalg.norm(tracks.points - true, axis=2).mean() < 0.5
    assert tracks.visible.mean() > 0.95


def test_a_point_that_leaves_or_is_covered_is_not_visible():
    frames = sliding_patch(TIME[:36] * [4, 0])
    frames[20:, 85:] = 255
    tracks = track(frames, np.array([[45, 50], [80, 110]], np.float32))
    assert tracks.visible[:18].all()
    assert not tracks.visible[31:, 0].any()
    assert not tracks.visible[20:, 1].any()
