import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from worldloom.cjepa.config import MaskConfig
from worldloom.cjepa.masking import sample_masks

STRATEGIES = ["object", "token", "tube"]


@given(st.sampled_from(STRATEGIES), st.integers(2, 8), st.integers(2, 9), st.data())
def test_every_strategy_hides_exactly_its_budget(strategy, history, slots, data):
    budget = data.draw(st.integers(0, slots - 1))
    masks = sample_masks(MaskConfig(num_slots=budget, strategy=strategy), 16, history, slots)
    assert not masks[:, 0].any()
    assert (masks.sum((1, 2)) == budget * (history - 1)).all()


def test_object_masks_hide_whole_trajectories():
    masks = sample_masks(MaskConfig(num_slots=3), 50, 6, 7)
    assert set(masks.sum(1).flatten().tolist()) == {0, 5}


def test_token_masks_take_one_token_from_each_stretch():
    masks = sample_masks(MaskConfig(num_slots=2, strategy="token"), 50, 4, 6)
    assert (masks[:, 1:].reshape(50, 6, 3).sum(2) == 1).all()


def test_tube_masks_are_more_clustered_than_token_masks():
    def neighbours(strategy):
        masks = sample_masks(MaskConfig(num_slots=3, strategy=strategy, tubes=2), 200, 7, 7)
        return (masks[..., 1:] & masks[..., :-1]).sum()

    assert neighbours("tube") > 2 * neighbours("token")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_masks_differ_between_steps_and_samples(strategy):
    first, second = (
        sample_masks(MaskConfig(num_slots=3, strategy=strategy), 32, 6, 7) for _ in "12"
    )
    assert not torch.equal(first, second)
    assert len(first.flatten(1).unique(dim=0)) > 12


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_drawn_count_is_uniform_up_to_the_budget(strategy):
    masks = sample_masks(MaskConfig(num_slots=3, strategy=strategy, count="up_to"), 4000, 3, 7)
    shares = (masks.sum((1, 2)) // 2).bincount() / 4000
    assert shares.tolist() == pytest.approx([0.25] * 4, abs=0.03)


def test_without_redraw_there_is_one_mask():
    both = torch.cat([sample_masks(MaskConfig(num_slots=3, redraw=False), 8, 6, 7) for _ in "12"])
    assert len(both.flatten(1).unique(dim=0)) == 1
