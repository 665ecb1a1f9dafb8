import cv2
import numpy as np
import pytest
from helpers import CPU, sliding_patch

from worldloom.evaluation.benchmark.footage import find_footage
from worldloom.evaluation.benchmark.foregrounds import read_mask
from worldloom.evaluation.fdce.first_mask import (
    FAINT,
    SHADOW,
    SLIVER,
    TOO_LARGE,
    first_mask,
    is_shadow,
    shape_warnings,
)
from worldloom.evaluation.fdce.masks import overlap
from worldloom.evaluation.fdce.sam2_config import SegmenterConfig
from worldloom.evaluation.fdce.segmenter import Segmenter

TIME = np.arange(24)[:, None]
PATCH = np.zeros((128, 160), bool)
PATCH[30:70, 20:60] = True


@pytest.fixture(scope="module")
def segmenter():
    return Segmenter(SegmenterConfig(), CPU)


def test_what_starts_to_move_late_is_found_under_a_moving_camera(segmenter):
    frames = sliding_patch(np.maximum(TIME - 14, 0) * [3, 1], TIME * [0.5, 0.2])
    found = first_mask(frames, 24, segmenter)
    assert overlap(found.mask, PATCH) > 0.9
    assert not found.warnings


def test_a_moving_camera_alone_gives_no_mask_or_a_flagged_one(segmenter):
    found = first_mask(sliding_patch(0 * TIME * [1, 1], TIME * [1, 0.5]), 24, segmenter)
    assert FAINT in found.warnings or not found.mask.any()


def test_an_object_that_is_taken_is_in_the_mask_and_one_that_is_left_or_covered_is_not(segmenter):
    reach = np.minimum(TIME, 12) * [5, 0] + np.maximum(TIME - 12, 0) * [0, 4]
    frames = sliding_patch(reach).copy()
    covered = sliding_patch(reach)[..., 0] > 125
    for time, frame in enumerate(frames):
        cv2.circle(frame, (130, 50 + int(reach[time, 1])), 9, (40, 90, 255), -1)
        cv2.circle(frame, (30, 105), 9, (40, 255, 90), -1)
        behind = cv2.circle(frame.copy(), (100, 100), 8, (255, 40, 200), -1)
        frame[~covered[time]] = behind[~covered[time]]
    mask = first_mask(frames, 24, segmenter).mask
    assert mask[PATCH].mean() > 0.9
    assert mask[45:55, 125:135].all()
    assert not mask[95:110, 20:110].any()


def test_a_shadow_is_told_from_a_dark_object():
    ground = 2.0 * sliding_patch(np.full((1, 2), 500))
    shaded = np.where(PATCH[..., None], 0.4 * ground[0], ground[0])
    covered = np.where(PATCH[..., None], [30, 40, 90], ground[0])
    assert [is_shadow(PATCH, first, ground) for first in (shaded, covered)] == [True, False]


def test_a_real_arms_shadow_is_flagged_and_the_block_that_it_takes_is_found(segmenter, samples):
    frames = list(find_footage(samples / "droid/1.mp4").frames())
    assert SHADOW in first_mask(frames[:16], 16, segmenter).warnings
    whole = first_mask(frames, len(frames), segmenter)
    red, _, blue = frames[0][whole.mask].mean(0)
    assert blue > 1.5 * red
    assert not whole.warnings


def test_a_sliver_and_a_whole_frame_are_flagged():
    sliver = np.zeros_like(PATCH)
    sliver[10:120, 50:53] = True
    assert list(map(shape_warnings, (PATCH, sliver, ~sliver))) == [[], [SLIVER], [TOO_LARGE]]


@pytest.mark.parametrize("name", ["blackswan", "horsejump-high"])
def test_natural_movers_are_outlined(segmenter, samples, name):
    frames = find_footage(samples / "davis/frames" / name).frames()
    true = read_mask(samples / "davis/masks" / name / "00000.png")
    assert overlap(first_mask(frames, 24, segmenter).mask, true) > 0.75
