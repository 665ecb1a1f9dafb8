"""The warping world model's parts. test_models.py tests that it learns."""

import numpy as np
import pytest
import torch

from worldloom.extensions.warping.acwm import SavedWarpingAcwmConfig, WarpingAcwm
from worldloom.extensions.warping.splatting import chained, splatted


def model(latent_dim=3):
    torch.manual_seed(0)
    config = SavedWarpingAcwmConfig(
        frames=4, latent_dropout=0, motions=2, flow_cell=2, channels=4, drawn_frames=4,
        transformer={"layers": 1, "width": 8, "heads": 1, "mlp_dim": 8}, robust_scale=0.03,
        flow_weight=2, repaint_cost=0.5, size=(16, 24), latent_dim=latent_dim,
    )  # fmt: skip
    return WarpingAcwm(config).eval()


def test_a_value_is_shared_among_the_pixels_where_it_lands_or_leaves_the_picture():
    values, flow = torch.zeros(1, 1, 2, 3), torch.zeros(1, 2, 2, 3)
    values[0, 0, 0, 0], flow[0, :, 0, 0] = 8, torch.tensor([1.25, 0.5])
    values[0, 0, 1, 2], flow[0, :, 1, 2] = 5, torch.tensor([9, 0])
    values[0, 0, 1, 0], flow[0, :, 1, 0] = 2, torch.tensor([-0.5, 0])
    assert splatted(values, flow)[0, 0].tolist() == [[0, 3, 1], [1, 3, 1]]


def test_flow_is_chained_from_where_each_cell_has_got_to():
    steps = torch.zeros(1, 3, 2, 1, 4)  # a cell is half a unit wide
    steps[0, 0, 0] = 0.5
    steps[0, 1, 0, 0, 1] = 1
    moved, inside = chained(steps)
    assert moved[0, :, 0, 0].tolist() == [[0.5] * 4, *[[1.5, 0.5, 0.5, 0.5]] * 2]
    assert inside[0, :, 0, 0].tolist() == [[True] * 4, *[[True, True, True, False]] * 2]


def test_its_loss_by_hand():
    acwm = model()
    for weight in acwm.parameters():
        torch.nn.init.zeros_(weight)
    acwm.residual.draw[-1][0].bias.data += 1  # it stays still, and adds 0.1
    frames = torch.full((2, 5, 16, 24, 3), 153, dtype=torch.uint8)
    frames[:, 0] = 51  # so each pixel is 0.3 off
    flow = torch.zeros(2, 5, 4, 6, 2)
    flow[:, 0] = 0.05

    def robust(error, scale):
        return 2 * scale * (np.hypot(error, scale) - scale)

    expected = robust(0.3, 0.03) + 0.5 * 4 * robust(0.1, 0.03 / 4) + 2 * robust(0.05, 0.03)
    assert acwm.loss(frames, torch.ones(2, 4, 3), flow)[0].item() == pytest.approx(expected, 1e-3)


def test_it_takes_up_latents_of_another_width_and_scale_and_is_causal():
    rng = np.random.default_rng(0)
    before = rng.normal(size=(200, 3)).astype(np.float32)
    after = (40 * before @ rng.normal(size=(3, 5)) + 7).astype(np.float32)
    frame = rng.integers(256, size=(16, 24, 3), dtype=np.uint8)
    acwm = model().reading(before)
    acwm.steer.weight.data *= 10
    video = acwm.rollout(frame, before[:4]).astype(int)
    changed = acwm.rollout(frame, before[[0, 1, 8, 9]])
    assert (video == changed).all((1, 2, 3)).tolist() == [True, True, False, False]
    again = acwm.reading(after, before).eval().rollout(frame, after[:4])
    assert np.abs(video - again).mean() < 0.05 * np.abs(video - changed).mean()
