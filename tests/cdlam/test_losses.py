import math

import pytest
import torch

from worldloom.cdlam import loss as losses
from worldloom.cdlam.acwm import velocity_error
from worldloom.cdlam.config import ContrastSchedule

T = torch.tensor


def softplus(x):
    return math.log1p(math.exp(x))


def image(*rows):
    return T(rows).float().expand(1, 3, -1, -1)


def test_weighted_error():
    predicted, mask = image([1, 2], [0, 3]), T([[[True, False], [False, False]]])
    error = losses.weighted_error(predicted, 0 * predicted, mask, 5, 1)
    assert error.item() == pytest.approx((5 * 1 + 4 + 0 + 9) / 4)


def test_the_motion_prior_asks_for_the_window_around_a_change():
    first = torch.zeros(1, 3, 10, 10)
    second = first + 0.01  # the light drifts everywhere
    second[..., 4, 4] = 1
    movers = torch.zeros(1, 1, 10, 10)
    assert losses.motion_prior(movers, first, second).item() == pytest.approx(25 / 100)
    movers[..., 2:7, 2:7] = 1
    assert losses.motion_prior(movers, first, second).item() == 0
    assert losses.motion_prior(movers, first, first).item() == pytest.approx(25 / 100)


def test_region_error_pulls_the_background_to_the_first_frame_and_skips_the_band():
    first, second, mask = (
        torch.full((2, 3, 16, 16), 3.0),
        torch.ones(2, 3, 16, 16),
        torch.zeros(2, 16, 16, dtype=torch.bool),
    )
    mask[0, :2] = True  # 32 pixels, which count as 64
    predicted = torch.zeros(2, 3, 16, 16)
    predicted[0, :, 2] = 100  # in the band
    error = losses.region_error(predicted, first, second, mask, 1, 0.02, band=1)
    masked, unmasked = 32 / 64 + 0.02 * 9, 1
    assert error.item() == pytest.approx((masked + unmasked) / 2)


VECTORS = T([[2.0, 0], [0, 3.0], [1.0, 0], [5.0, 5.0]])


def test_contrast_is_one_mean_over_labelled_pairs():
    loss = losses.sigmoid_contrast(VECTORS, T([0, 0, 1, -1]), T(10.0), T(-3.0))
    assert loss.item() == pytest.approx((softplus(3) + softplus(7) + softplus(-3)) / 3)


@pytest.mark.parametrize(
    ("episodes", "expected"),
    [([0, 1, 2, 3], softplus(3) + (softplus(7) + softplus(-3)) / 2), ([0, 0, 2, 3], 0)],
)
def test_balanced_contrast_needs_a_positive_from_another_episode(episodes, expected):
    loss = losses.sigmoid_contrast(VECTORS, T([0, 0, 1, -1]), T(10.0), T(-3.0), T(episodes))
    assert loss.item() == pytest.approx(expected)


def test_contrast_without_labels_is_zero():
    assert losses.sigmoid_contrast(VECTORS, T([-1] * 4), T(10.0), T(-3.0)) == 0


def test_contrast_schedule():
    steps = [0, 150, 275, 400, 700, 1000]
    weights = [0.02 * ContrastSchedule().share(step / 1000) for step in steps]
    assert weights == pytest.approx([0, 0, 0.01, 0.02, 0.0125, 0.005])


def test_free_bits_floor_each_dimension_and_stop_its_gradient():
    mean = T([[2.0, 0.2], [0.0, 0.0]], requires_grad=True)
    log_variance = T([[0.0, 0], [math.log(2), 0]])
    first = (2 + (1 - math.log(2)) / 2) / 2
    assert losses.free_bits_kl(mean, log_variance, 0).item() == pytest.approx(first + 0.01)
    loss = losses.free_bits_kl(mean, log_variance, 0.5)
    loss.backward()
    assert loss.item() == pytest.approx(first + 0.5)
    assert mean.grad.tolist() == [[1, 0], [0, 0]]


def test_zero_anchor_hinges_each_sample_and_sends_no_gradient_through_its_scale():
    still, scale = T([[3.0, 4.0], [0.1, 0.0]], requires_grad=True), T(10.0, requires_grad=True)
    loss = losses.zero_anchor(still, scale, 0.05)
    loss.backward()
    assert loss.item() == pytest.approx(0.45**2 / 2)
    assert scale.grad is None
    assert still.grad.any(1).tolist() == [True, False]


def test_the_motion_term_differences_time_and_not_channels():
    error = T([1.0, 3.0]).view(1, 2, 1).expand(1, 2, 3)
    assert velocity_error(error, 0 * error, 0.1).item() == pytest.approx(5 + 0.1 * 4)


def test_the_contrast_can_keep_one_weight_throughout():
    flat = ContrastSchedule(starts=0, peaks=0, final_share=1)
    assert [flat.share(progress) for progress in (0, 0.3, 1)] == [1, 1, 1]
