import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from worldloom.encoders import geometry
from worldloom.encoders.geometry import CENTRE, EXTENT, ORIENTATION, mask_geometry
from worldloom.encoders.mirroring import mirrored, sample_mirrored
from worldloom.evaluation.slot_grades import whole_centres
from worldloom.extensions.motion.encoder import colour_profiles


def boxed(centre, sides, degrees, size=100):
    """Labels (1, size, size) of one rectangle in slot 0. Slot 1 is empty, and 2 the background."""
    corners = cv2.boxPoints((centre, sides, degrees))
    return cv2.fillPoly(np.full((size, size), 2, np.uint8), [np.rint(corners).astype(int)], 0)[None]


def test_an_upright_square_by_hand():
    labels = np.full((1, 100, 200), 2, np.uint8)
    labels[0, 10:30, 100:140] = 0  # a fifth of each side
    square, absent, background = mask_geometry(labels, 3)[0]
    assert square[:4] == pytest.approx([1, 0.6, 0.2, 0.2 / np.sqrt(np.pi)])
    assert square[ORIENTATION] == pytest.approx([0, 0, 3 - np.pi, 0], abs=0.005)
    assert not absent.any()
    assert not background.any()


def test_the_harmonics_give_a_long_objects_angle():
    cos, sin = mask_geometry(boxed((50, 50), (60, 12), 30), 3)[0, 0, ORIENTATION][:2]
    assert np.degrees(np.arctan2(sin, cos)) / 2 == pytest.approx(30, abs=1)


def test_a_cut_disc_keeps_its_size_about_its_true_centre():
    labels = cv2.circle(np.ones((100, 100), np.uint8), (0, 50), 20, 0, -1)[None]
    centres = np.array([[[0.005, 0.505], [0, 0]]])
    assert mask_geometry(labels, 2, centres)[0, 0, EXTENT] == pytest.approx(0.2, abs=0.005)
    assert mask_geometry(labels, 2)[0, 0, EXTENT] < 0.15


def test_the_outline_of_a_slot_covers_its_mask():
    labels = boxed((40, 60), (30, 30), 20)
    outline = geometry.outline_labels(mask_geometry(labels, 3), (100, 100))
    assert ((outline == 0) & (labels == 0)).sum() / ((outline == 0) | (labels == 0)).sum() > 0.92


@given(st.lists(st.booleans(), min_size=3, max_size=3), st.integers(0, 180))
def test_mirroring_slots_is_mirroring_their_masks(flips, degrees):
    labels = seen = boxed((35, 55), (30, 14), degrees)
    seen = seen[:, :, ::-1] if flips[0] else seen
    seen = seen[:, ::-1] if flips[1] else seen
    seen = seen.swapaxes(1, 2) if flips[2] else seen
    found = mirrored(torch.from_numpy(mask_geometry(labels, 3))[None], torch.tensor([flips]))
    assert found[0].numpy() == pytest.approx(mask_geometry(seen, 3), abs=0.01)


def test_a_horizontal_mirror_leaves_heights_alone():
    slots = torch.from_numpy(mask_geometry(boxed((35, 55), (30, 14), 0), 3)).expand(50, 1, 3, 8)
    x, y = sample_mirrored(slots, "horizontal")[:, 0, 0, CENTRE].T
    assert (len(x.unique()), len(y.unique())) == (2, 1)
    assert sample_mirrored(slots, "none") == pytest.approx(slots)


def test_a_typical_step_ignores_entries():
    video = np.zeros((3, 1, 8))
    video[1:, 0, :3] = [[1, 0.5, 0.5], [1, 0.53, 0.54]]
    assert geometry.typical_step([video]) == pytest.approx(0.05)


def test_true_centres_are_unknown_where_the_edge_cuts_an_object():
    truth = np.zeros((1, 10, 20), np.uint8)
    truth[0, 2:5, 10:14], truth[0, 6:, :3] = 1, 2
    centres = whole_centres(truth, 3)[0]
    assert centres[0] == pytest.approx([11.5, 3])
    assert np.isnan(centres[1:]).all()


def test_frames_without_any_object_have_no_colours():
    labels = np.ones((2, 8, 8), np.uint8)  # all background
    frames = np.full((2, 8, 8, 3), 90, np.uint8)
    assert not colour_profiles(frames, labels, mask_geometry(labels, 2)).any()
