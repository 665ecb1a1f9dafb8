"""SlotFormer and OCVP-Seq. That they learn is tested beside C-JEPA's predictor."""

import math

import pytest
import torch
from helpers import fit_on, small_savi

from worldloom.baselines.image_loss import WithImageLoss
from worldloom.baselines.slotformer import new_autoregressive, sinusoids
from worldloom.encoders.config import SlotLayout
from worldloom.predictors.config import AutoregressiveArm, ImageLoss
from worldloom.training.config import TrainConfig
from worldloom.training.pixels import to_frames

TRAIN = TrainConfig(steps=150, batch_size=4, lr=1e-2, validations=1)
pytestmark = pytest.mark.parametrize("system", ["slotformer", "ocvp_seq"])


def baseline(system):
    shape = {
        "history": 3, "future": 2, "frameskip": 1, "normalise": False, "residual": False,
        "transformer": {"layers": 2, "width": 32, "heads": 2, "mlp_dim": 32},
    }  # fmt: skip
    arm = AutoregressiveArm(
        system=system, encoder="any", mask={"num_slots": 2}, predictor=shape, train=TRAIN
    )
    return new_autoregressive(arm, SlotLayout(None, 32))


def test_it_slides_over_its_own_predictions_and_ignores_the_order_of_slots(system):
    model, history = baseline(system), torch.randn(2, 3, 4, 32)
    future = model(history)
    torch.testing.assert_close(
        model(torch.cat([history[:, 1:], future[:, :1]], 1))[:, 0], future[:, 1]
    )
    torch.testing.assert_close(model(history.flip(2)), future.flip(2))
    assert not torch.allclose(model(history[:, [1, 0, 2]]), future)
    assert sinusoids(2, 4)[1].tolist() == pytest.approx(
        [math.sin(1), math.cos(1), math.sin(0.01), math.cos(0.01)]
    )


def test_the_image_loss_teaches_what_the_slots_do_not_and_leaves_savi_alone(tmp_path, system):
    savi, window = small_savi(), torch.randn(4, 5, 3, 32)
    # The frames show other slots than the targets, so only the image loss can lead to them.
    frames = torch.from_numpy(to_frames((savi.decoder(torch.randn(4, 3, 32)) + 1) / 2))
    batch, before = (frames[:, None].repeat(1, 5, 1, 1, 1), window), savi.fingerprint()
    errors = []
    for weight in (1e-9, 1e3):
        objective = WithImageLoss(baseline(system), savi, ImageLoss(weight=weight, share=0.5))
        errors.append(fit_on(objective, batch.__iter__, TRAIN, tmp_path)["image"])
    assert errors[1] < 0.3 * errors[0]
    assert savi.fingerprint() == before
