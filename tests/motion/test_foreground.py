import numpy as np
import pytest
from helpers import CPU, sliding_patch

from worldloom.evaluation.fdce.foreground import foreground_masks
from worldloom.evaluation.fdce.masks import overlap, spread_points
from worldloom.evaluation.fdce.sam2_config import Prompt, SegmenterConfig
from worldloom.evaluation.fdce.segmenter import Segmenter

TIME = np.arange(12)[:, None]
SHAKE = 2 * (TIME % 2) * [1, -1]


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter(SegmenterConfig(sam={"image_size": 256}), CPU)


def patch_masks(offsets):
    masks = np.zeros((len(offsets), 128, 160), bool)
    for mask, (x, y) in zip(masks, offsets, strict=True):
        mask[30 + y : 70 + y, 20 + x : 60 + x] = True
    return masks


def test_motion_prompts_it_under_camera_shake_and_a_mover_that_stops_is_kept(segmenter):
    offsets = np.minimum(TIME, 4) * [4, 1]
    masks = np.concatenate(list(foreground_masks(sliding_patch(offsets, SHAKE), segmenter, 6)))
    assert overlap(masks, patch_masks(offsets + SHAKE)).min() > 0.8


def test_camera_motion_alone_is_no_foreground(segmenter):
    frames = sliding_patch(0 * SHAKE, SHAKE)
    assert not np.concatenate(list(foreground_masks(frames, segmenter, 6))).any()


@pytest.mark.parametrize(
    "prompt", [Prompt(box=(20, 30, 60, 70)), Prompt(points=((30, 40), (50, 60)))]
)
def test_a_users_prompt_finds_what_does_not_move(segmenter, prompt):
    masks = np.concatenate(
        list(foreground_masks(sliding_patch(0 * SHAKE, SHAKE), segmenter, 6, prompt))
    )
    assert overlap(masks, patch_masks(SHAKE)).min() > 0.8


def test_frames_are_read_one_stretch_at_a_time(segmenter):
    frames = iter(sliding_patch(TIME * [3, 0]))
    assert len(next(foreground_masks(frames, segmenter, 4))) == 4
    assert len(list(frames)) == 8


def test_points_are_distinct_and_away_from_the_edge():
    points = spread_points(patch_masks([(0, 0)])[0], 16)
    assert len(np.unique(points, axis=0)) == 16
    assert (points >= [23, 33]).all()
    assert (points <= [56, 66]).all()
    assert spread_points(np.zeros((8, 8), bool), 16).shape == (0, 2)


def test_a_wrist_cameras_masks_are_of_both_fingers_that_stay(segmenter):
    frames = sliding_patch(0 * SHAKE, TIME * [-9, 2])[6:]
    fingers = np.zeros(frames.shape[1:3], bool)
    fingers[70:, 20:60] = fingers[70:, 100:140] = True
    frames[:, fingers] = 150, 60, 200
    gripper = fingers[::8, ::10].astype(np.float32)
    masks = np.concatenate(list(foreground_masks(frames, segmenter, 6, gripper=gripper)))
    assert overlap(masks, fingers).mean() > 0.8  # one finger alone would give 0.5
