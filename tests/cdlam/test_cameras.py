"""Wrist cameras, frames that keep their shape, and doubtful masks."""

import numpy as np
import pytest
from helpers import sliding_patch

from worldloom.data.sources.cameras import camera_of
from worldloom.data.sources.splits import with_shape_of
from worldloom.data.sources.video import video_frames
from worldloom.recipes.cdlam.mask_sheet import EMPTY, JUMPS, MISSES, doubts

TIME = np.arange(16)[:, None]
SWAY = 12 * np.sin(TIME * [0.5, 0.8])


def test_a_wrist_camera_is_one_that_moves_with_a_part_at_its_edge():
    moving = sliding_patch(0 * SWAY, SWAY)
    wrist = moving.copy()
    wrist[:, 80:, 40:120] = 150, 60, 200
    videos = {"fixed": sliding_patch(TIME * [4, 2]), "moving": moving, "wrist": wrist}
    found = {mount: camera_of([(frames, 10)]) for mount, frames in videos.items()}
    assert [camera.mount for camera in found.values()] == list(videos)
    assert found["wrist"].staying[12:, 5:11].min() > 0.9
    assert not found["wrist"].staying[:8].any()
    assert camera_of([(0 * wrist, 10), (wrist[:1], 10)]).mount == "fixed"


@pytest.mark.parametrize(
    ("folder", "mount"), [("robot-wrist", "wrist"), ("robot-panel", "fixed"), ("droid", "fixed")]
)
def test_real_cameras(samples, folder, mount):
    files = sorted((samples / folder).glob("*.mp4"))[:6]
    assert camera_of((video_frames(file), 10) for file in files).mount == mount


def test_a_size_takes_the_median_shape_and_keeps_about_its_area():
    assert with_shape_of((64, 80), [(128, 128)]) == (72, 72)
    assert with_shape_of((64, 80), [(720, 1280), (480, 640), (1080, 1920)]) == (56, 96)


def test_masks_that_are_empty_lie_elsewhere_or_jump_are_doubted():
    frames = sliding_patch(TIME * [4, 2])
    true = frames[..., 0] > 125
    elsewhere = np.zeros_like(true)
    elsewhere[:, 110:, :30] = True
    jumping = np.where(TIME[..., None] % 4, true, elsewhere)
    assert doubts(frames, true, wrist=False) == doubts(frames, elsewhere, wrist=True) == []
    assert doubts(frames, elsewhere, wrist=False) == [MISSES]
    assert doubts(frames, jumping, wrist=False) == [JUMPS]
    assert EMPTY in doubts(frames, true & False, wrist=False)
