import cv2
import numpy as np
import pytest

from worldloom.encoders.sam2.config import DiscoveryConfig, TrackingConfig
from worldloom.encoders.sam2.discovery import Region, Track
from worldloom.encoders.sam2.tracking import track_objects, with_parts_merged
from worldloom.evaluation.fdce.masks import overlap

SIZE = (64, 96)
ROWS, COLUMNS = np.indices(SIZE)
TIME = np.arange(18)
RED, BLUE, YELLOW = (230, 30, 30), (30, 60, 240), (240, 230, 40)


def disc(x, y, radius=7):
    x, y = (np.broadcast_to(value, TIME.shape)[:, None, None] for value in (x, y))
    return np.hypot(COLUMNS - x, ROWS - y) <= radius


def box_mask(box):
    x0, y0, x1, y1 = box
    return (x0 <= COLUMNS) & (x1 > COLUMNS) & (y0 <= ROWS) & (y1 > ROWS)


class Scene:
    """Striped shapes, each in front of those before it, on a mottled floor; and their segmenter.

    Like SAM, it answers a point with only a part, offers touching things as one, and outlines
    whatever a box holds, be it floor. A shape without a colour is a soft shadow.
    """

    def __init__(self, *shapes):
        noise = np.random.default_rng(0).uniform(70, 130, (8, 12, 3))
        frames = np.stack([cv2.resize(noise, SIZE[::-1])] * len(TIME))
        self.visible = np.zeros((len(shapes), *frames.shape[:3]), bool)
        for index, (masks, colour) in enumerate(shapes):
            self.visible &= ~masks
            self.visible[index] = masks
            if colour:
                stripes = np.where(ROWS % 4, 1, 0.8)[..., None] * colour
                frames = np.where(masks[..., None], stripes, frames)
            else:
                frames *= 1 - 0.4 * cv2.GaussianBlur(masks[0] * 1.0, (0, 0), 2)[..., None]
        self.frames = frames.astype(np.uint8)

    def distinctness(self, time):
        return 1 + 9.0 * self.visible[:, time].any(0)

    def regions(self, time, prompts):
        answers = (self.answers(self.visible[:, time], prompt) for prompt in prompts)
        return [[region for region in regions if region.area] for regions in answers]

    def answers(self, masks, prompt):
        if not prompt.box:
            x, y = map(int, prompt.points[0])
            parts = [Region(mask & (x + 3 >= COLUMNS), 0.9) for mask in masks if mask[y, x]]
            return [*parts, Region(~masks.any(0), 0.95)]
        inside = box_mask(prompt.box)
        fits = overlap(masks, inside)
        if not fits.any():
            return [Region(inside, 0.9)]
        return [Region(masks[fits.argmax()], 0.95), Region(masks[fits > 0].any(0), 0.8)]

    def tracked(self, count=8, **tracking):
        """Masks (objects, T, H, W)."""
        found = track_objects(
            self.frames, self, count, DiscoveryConfig(), TrackingConfig(**tracking)
        )
        masks = np.zeros((len(found), *self.frames.shape[:3]), bool)
        for index, regions in enumerate(found):
            for time, region in regions.items():
                masks[index, time] = region.mask
        return masks


def assert_one_track_each(found, truth):
    """Each has its own track, which fits wherever more than a sliver shows, and only there."""
    assert len(found) == len(truth)
    assert found.sum(0).max() == 1
    for masks in truth:
        own = max(found, key=lambda track: (track & masks).sum())
        areas = masks.sum((1, 2))
        assert overlap(own, masks)[areas > 0.4 * areas.max()].min() > 0.85
        assert not own[areas == 0].any()


def test_an_entry_between_keyframes_is_followed_back_and_an_exit_ends_its_track():
    scene = Scene((disc(50 + 6 * TIME, 16), RED), (disc(5 * TIME - 25, 46), BLUE))
    assert_one_track_each(scene.tracked(), scene.visible)


def test_a_twin_that_enters_where_another_left_gets_its_own_track():
    scene = Scene((disc(70 + 6 * TIME, 30), RED), (disc(155 - 5 * TIME, 30), RED))
    assert_one_track_each(scene.tracked(), scene.visible)


def test_twins_keep_their_tracks_through_a_collision():
    apart = 7 + 3 * abs(TIME - 8)
    scene = Scene((disc(48 - apart, 30), RED), (disc(49 + apart, 30), RED))
    assert_one_track_each(scene.tracked(), scene.visible)


def test_velocity_tells_twins_apart_when_they_pass_fast():
    scene = Scene((disc(9 * TIME - 10, 26, 4), RED), (disc(107 - 9 * TIME, 34, 4), RED))
    assert_one_track_each(scene.tracked(), scene.visible)


@pytest.mark.parametrize("max_gap", [8, 0])
def test_an_object_keeps_its_track_while_it_is_hidden(max_gap):
    scene = Scene((disc(12 + 4 * TIME, 32, 6), RED), (disc(48, 32, 14), BLUE))
    assert not scene.visible[0, 8:11].any()
    assert_one_track_each(scene.tracked(max_gap=max_gap), scene.visible)


def test_a_shadow_gets_no_track():
    scene = Scene((disc(40, 38), None), (disc(30, 30), YELLOW))
    assert_one_track_each(scene.tracked(), scene.visible[1:])


def test_with_too_few_slots_the_small_and_the_brief_are_dropped():
    scene = Scene(
        (disc(15, 12, 3), YELLOW),
        (disc(40, 40), RED),
        (disc(12 * TIME - 20, 12), BLUE),
        (disc(np.maximum(120 - 6 * TIME, 70), 40), BLUE),
    )
    assert_one_track_each(scene.tracked(count=2), scene.visible[[1, 3]])


def test_a_flash_in_one_frame_gets_no_track():
    scene = Scene((disc(np.where(TIME == 4, 70, -50), 30), RED), (disc(30, 30), BLUE))
    assert_one_track_each(scene.tracked(), scene.visible[1:])


def tracks_of(objects):
    tracks = [Track() for _ in objects]
    for track, masks in zip(tracks, objects, strict=True):
        track.regions = {time: Region(mask, 0.95) for time, mask in enumerate(masks)}
    return tracks


def test_parts_of_an_object_are_merged_and_a_neighbour_that_always_touches_is_not():
    scene = Scene((disc(20 + TIME, 30), RED), (disc(35 + TIME, 30), RED))
    whole, neighbour = scene.visible
    tracks = tracks_of([whole & (ROWS < 28), neighbour, whole & (ROWS >= 28)])
    merged = with_parts_merged(tracks, scene)
    masks = [[track.regions[time].mask for time in TIME] for track in merged]
    assert np.array_equal(masks, scene.visible)
