from functools import partial

import cv2
import numpy as np
import pytest
from helpers import sliding_patch

from worldloom.evaluation.fdce.masks import seed_points
from worldloom.evaluation.fdce.reference import reference_tracks
from worldloom.evaluation.fdce.tracker import Tracks, track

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


ON_THE_PATCH = np.array([[x, y] for x in (30, 40, 50) for y in (40, 50, 60)], np.float32)


def test_points_are_found_again_after_the_whole_object_was_hidden_and_turned_back():
    offsets = 3 * (30 - np.abs(TIME - 30)) * [1, 0] + TIME * [0, 1]
    frames = sliding_patch(offsets, size=(192, 240))
    frames[:, :, 100:170] = 40
    tracks = track(frames, ON_THE_PATCH)
    assert not tracks.trusted[28:33, :6].any()
    assert tracks.trusted[-1].all()
    errors = np.linalg.norm(tracks.points[-1] - ON_THE_PATCH - offsets[-1], axis=1)
    assert errors.max() < 1


def test_it_follows_a_turn_and_a_zoom():
    first = sliding_patch(np.array([[80, 50]]), size=(192, 240))[0]
    warps = [cv2.getRotationMatrix2D((120, 100), t, 1 + t / 100) for t in range(40)]
    points = ON_THE_PATCH + np.float32([80, 50])
    tracks = track([cv2.warpAffine(first, warp, (240, 192)) for warp in warps], points)
    true = np.stack([cv2.transform(points[None], warp)[0] for warp in warps])
    assert np.linalg.norm(tracks.points - true, axis=2).max() < 0.5


@pytest.mark.parametrize("failure", ["grey", "noise", "grey from the start"])
def test_every_point_is_lost_when_the_video_falls_apart(failure):
    frames = sliding_patch(TIME[:10] * [2, 0])
    start = 0 if "start" in failure else 4
    noise = np.random.default_rng(0).integers(256, size=frames[start:].shape)
    frames[start:] = noise if failure == "noise" else 170
    visible = track(frames, ON_THE_PATCH).visible
    assert visible[:start].all()
    assert not visible[max(1, start) :].any()


def test_seeds_keep_off_the_edge_and_a_small_separate_part_gets_two():
    mask = np.zeros((240, 320), bool)
    mask[20:140, 20:120] = mask[200:222, 200:222] = True
    mask[5, 300] = True
    frame = np.random.default_rng(0).integers(256, size=(240, 320, 3), dtype=np.uint8)
    seeds = seed_points(frame, mask)
    assert len(np.unique(seeds, axis=0)) == 16
    large = ((seeds >= 26) & (seeds <= [113, 133])).all(1)
    small = ((seeds >= 204) & (seeds <= 217)).all(1)
    assert (large.sum(), small.sum()) == (14, 2)


def reference(frames, follow=None):
    return reference_tracks(follow or partial(track, points=ON_THE_PATCH), iter(frames))


def test_most_points_that_an_occluder_takes_along_stop_counting_and_all_are_found_again():
    frames = sliding_patch(TIME[:30] * [0, 1], size=(192, 240))
    stripes = np.random.default_rng(0).uniform(0, 255, (24, 4, 3))
    post = cv2.resize(stripes, (30, 192))
    for time, frame in enumerate(frames[1:], 1):
        frame[:, max(0, 6 * time - 30) : 6 * time] = post[:, -6 * time :]
    errors = np.linalg.norm(reference(frames) - ON_THE_PATCH - TIME[:30, None] * [0, 1], axis=2)
    assert (errors > 6).any(0).sum() <= 2
    assert errors[-1].max() < 1


def test_a_reference_track_counts_only_where_it_repeats_under_noise():
    """The second pass puts point 1 just off in frame 2, point 2 far off there, and loses 3."""
    points, visible = np.zeros((2, 7, 4, 2), np.float32), np.ones((2, 7, 4), bool)
    points[1, 2, 1:3, 0] = 2, 3
    visible[1, 4, 3] = False
    passes = iter(map(Tracks, points, visible, visible))

    def follow(frames):
        assert np.stack(list(frames)).shape == (7, 192, 240, 3)
        return next(passes)

    kept = np.isfinite(reference(sliding_patch(TIME[:7] * [1, 0], size=(192, 240)), follow))
    assert kept[..., 0].T.astype(int).tolist() == [
        [1, 1, 1, 1, 1, 1, 1], [1, 1, 0, 1, 1, 1, 1], [1, 1, 0, 0, 0, 0, 0], [1, 1, 1, 1, 0, 1, 1],
    ]  # fmt: skip
