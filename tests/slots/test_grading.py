import numpy as np
import pytest

from worldloom.evaluation import slot_grades
from worldloom.evaluation.probes import LinearProbe


def two_objects(frames=4):
    truth = np.zeros((frames, 2, 4), np.uint8)
    truth[:, :, 0], truth[:, :, 3] = 1, 2
    return truth


def test_ari_against_a_hand_worked_table():
    # Pairs: 2 together in both, 6 in rows, 3 in columns, 15 in all: (2 - 1.2) / (4.5 - 1.2).
    assert slot_grades.adjusted_rand_index(np.array([[2, 1, 0], [0, 1, 2]])) == pytest.approx(
        8 / 33
    )


def test_the_background_and_the_slots_numbering_do_not_count():
    truth = two_objects()
    assigned = np.random.default_rng(0).integers(5, size=truth.shape)
    assigned[truth == 1], assigned[truth == 2] = 4, 0
    counts = slot_grades.overlaps(truth, assigned, 5)
    assert (slot_grades.video_fg_ari(counts), slot_grades.identity_swaps(counts)) == (1, 0)


def test_a_swap_costs_although_each_frame_is_perfect():
    truth = two_objects()
    counts = slot_grades.overlaps(truth, np.concatenate([truth[:2], 3 - truth[2:]]), 4)
    assert all(slot_grades.adjusted_rand_index(frame) == 1 for frame in counts)
    assert slot_grades.video_fg_ari(counts) < 0
    assert slot_grades.identity_swaps(counts) == 1


def test_one_slot_for_everything_scores_zero():
    truth = two_objects()
    assert slot_grades.video_fg_ari(slot_grades.overlaps(truth, 0 * truth, 3)) == 0


def test_the_probe_is_given_each_objects_own_slot():
    truth = two_objects(1)
    slots = np.arange(3.0).reshape(1, 3, 1)
    inputs, centres = slot_grades.probe_pairs(
        slots, truth, slot_grades.overlaps(truth, 2 - truth, 3)
    )
    assert inputs.tolist() == [[1], [0]]
    assert centres.tolist() == [[0, 0.5], [3, 0.5]]


def test_the_probe_recovers_a_linear_map():
    inputs = np.random.default_rng(0).normal(size=(60, 3))
    targets = inputs @ [[1, 0], [2, -1], [0, 4]] + [50, 20]
    probe = LinearProbe(3, 2)
    probe.add(inputs[:20], targets[:20])
    probe.add(inputs[20:40], targets[20:40])
    np.testing.assert_allclose(probe.predict(inputs[40:]), targets[40:], atol=0.01)
