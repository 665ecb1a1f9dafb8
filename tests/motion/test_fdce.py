import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import worldloom
from worldloom.evaluation.fdce.score import counted_tracks, penalised_fdce
from worldloom.pipeline.errors import WorldloomError


def along_x(*paths):
    return np.stack([np.transpose(paths), np.zeros_like(np.transpose(paths))], 2).astype(float)


@given(st.integers(0, 999))
def test_it_ignores_offsets_and_order_and_is_symmetric(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.normal(size=(6, 4, 2)), rng.normal(size=(6, 3, 2))
    assert worldloom.fdce(first, first) == 0
    assert worldloom.fdce(first[:, ::-1] + rng.normal(size=(4, 2)), first) == pytest.approx(
        0, abs=1e-9
    )
    assert worldloom.fdce(first, second) == pytest.approx(worldloom.fdce(second, first))
    assert worldloom.fdce(first, second) > 0


def test_a_hand_worked_case():
    # The costs are (1 + 2) / 2 and (3 + 6) / 2.
    assert worldloom.fdce(along_x([0, 0, 0]), along_x([5, 6, 7], [0, 3, 6])) == 1.5 / 2 + 3 / 2


def test_crossing_tracks_do_not_cancel():
    crossing, parallel = along_x([0, 5, -5], [0, -5, 5]), along_x([0, 5, 5], [0, -5, -5])
    assert worldloom.fdce(crossing, parallel) == 5


def test_hidden_frames_are_left_out_and_mostly_hidden_tracks_dropped():
    nan = np.nan
    generated = along_x([0, 2, nan, 2, 2], [0, 50, nan, nan, 50], [nan, 9, 9, 9, 9])
    assert worldloom.fdce(generated, along_x([0] * 5)) == 2


@pytest.mark.parametrize(
    ("tracks", "message"),
    [
        (np.zeros((4, 2, 2)), "4 frames"),
        (np.zeros((3, 2)), r"not \(T, N, 2\)"),
        (np.zeros((3, 0, 2)), "no generated track"),
        (np.full((3, 2, 2), np.nan), "no generated track"),
    ],
)
def test_tracks_that_cannot_be_scored_are_refused(tracks, message):
    with pytest.raises(WorldloomError, match=message):
        worldloom.fdce(tracks, np.zeros((3, 2, 2)))


def test_a_lost_point_stays_where_it_was_and_pays_2_percent_of_the_side():
    score = penalised_fdce(along_x([0, 1, np.nan, np.nan, 4]), along_x([0, 1, 2, 3, 4]), side=100)
    assert score.fdce == pytest.approx((0 + (1 + 2) + (2 + 2) + 0) / 4)
    assert score.lost == 0.5


def test_a_point_that_the_reference_hides_is_not_penalised():
    nan = np.nan
    tracks = along_x([0, 1, nan, 3, 4], [0, nan, nan, nan, nan])
    score = penalised_fdce(tracks, tracks, side=100)
    assert (score.fdce, score.lost) == (0, 0)


def test_tracks_from_other_seeds_all_count():
    generated = along_x([0, 1, 2], [0, np.nan, np.nan])
    score = penalised_fdce(generated, along_x([7, 8, 9]), side=100, same_seeds=False)
    assert (score.fdce, score.lost) == (pytest.approx((1.5 + 2) / 2 / 2), 0.5)


@given(st.integers(0, 999))
def test_going_blank_is_worse_than_freezing_and_whole_tracks_score_as_in_the_paper(seed):
    rng = np.random.default_rng(seed)
    generated, reference = rng.normal(0, 5, (2, 10, 6, 2)).cumsum(1)
    assert penalised_fdce(generated, reference, 64).fdce == worldloom.fdce(generated, reference)
    failure = rng.integers(1, 10)
    frozen, blank = generated.copy(), generated.copy()
    frozen[failure:] = generated[failure - 1]
    blank[failure:] = np.nan
    assert penalised_fdce(blank, reference, 64).fdce > penalised_fdce(frozen, reference, 64).fdce


@pytest.mark.parametrize(
    ("lengths", "counted"),
    [
        ([20, 20, 16, 16, 15], 4),
        ([20, 12, 11, 10, 9], 4),
        ([20, 12, 3, 3, 3], 2),
        ([3, 3], 0),
    ],
)
def test_the_longest_tracks_count_where_few_are_usable(lengths, counted):
    reference = along_x(*([0] * length + [np.nan] * (20 - length) for length in lengths))
    assert counted_tracks(reference).tolist() == [i < counted for i in range(len(lengths))]
