import math
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import ROOT, fit_on, small_savi

import worldloom
from worldloom.encoders.savi import variance_kl
from worldloom.evaluation import slot_grades
from worldloom.training.config import TrainConfig

AS_PUBLISHED = {"clustering_start": False, "encoder_kernels": [5, 5], "decoder_strides": [2, 2, 1]}


def squares(batch, rng):
    """Clips (B, 2, 16, 16, 3) of a red and a green square on the move, and their labels."""
    labels = np.zeros((batch, 2, 16, 16), np.uint8)
    for clip in labels:
        for label, (y, x) in enumerate(rng.integers(11, size=(2, 2)), 1):
            for t, frame in enumerate(clip):
                frame[y : y + 5, x + t : x + t + 5] = label
    return np.array([[40, 40, 40], [250, 0, 0], [0, 250, 0]], np.uint8)[labels], labels


def test_the_kl_against_hand_worked_values():
    variances = torch.tensor([[0.01, 0.01], [0.04, 0.01]])
    assert variance_kl(variances.log()).item() == pytest.approx((math.log(1 / 2) + 2 - 0.5) / 2)


def test_the_loss_against_hand_worked_values():
    """Every slot renders 0.5, and each of its 32 dimensions has four times the prior's variance."""
    savi = small_savi(kl_weight=0.1)
    with torch.no_grad():
        for layer, bias in ((savi.decoder.layers[-1], 0.5), (savi.spread, math.log(0.04))):
            layer.weight.zero_()
            layer.bias.fill_(bias)
    frames = torch.zeros(2, 2, 16, 16, 3, dtype=torch.uint8)
    frames[:, 1] = 255  # pixels of -1, and then of 1
    loss, terms = savi.loss(frames)
    kl = 32 * (4 - math.log(4) - 1) / 2
    assert terms["reconstruction"].item() == pytest.approx((1.5**2 + 0.5**2) / 2)
    assert terms["kl"].item() == pytest.approx(kl, 1e-5)
    assert loss.item() == pytest.approx(1.25 + 0.1 * kl, 1e-5)


@pytest.mark.parametrize("changes", [{}, AS_PUBLISHED])
def test_a_long_video_is_one_recurrent_pass(changes):
    savi, video = (
        small_savi(**changes),
        np.random.default_rng(0).integers(256, size=(40, 16, 16, 3), dtype=np.uint8),
    )
    pixels = torch.from_numpy(video).permute(0, 3, 1, 2)[None] / 127.5 - 1
    whole = savi(pixels, savi.noise.expand(1, 40, -1, -1))[0][0]
    torch.testing.assert_close(savi.encode(video), whole, atol=1e-3, rtol=0)
    assert savi.segment(whole, (20, 24)).shape == (40, 20, 24)


def test_it_learns_to_give_each_square_a_slot(tmp_path):
    # With fewer channels or a wider kernel, it can stay at the mean picture for hundreds of steps.
    savi = small_savi(channels=32, encoder_kernels=[1])
    rng = np.random.default_rng(0)
    config = TrainConfig(steps=700, batch_size=8, lr=1e-2, optimizer="muon", validations=1)
    best = fit_on(savi, lambda: squares(8, rng)[:1], config, tmp_path / "curves")
    savi.save(tmp_path / "model")
    savi, (clips, labels) = worldloom.load_model(tmp_path / "model"), squares(30, rng)
    assert best["reconstruction"] < 0.5 * (clips / 127.5).var((0, 1)).mean()
    found = (savi.segment(savi.encode(clip), (16, 16)) for clip in clips)
    assert (
        np.mean(
            [
                slot_grades.video_fg_ari(slot_grades.overlaps(*pair, 3))
                for pair in zip(labels, found, strict=True)
            ]
        )
        > 0.5
    )


def test_a_strided_first_kernel_of_one_pixel_trains_under_avx2():
    """In a process of its own, which oneDNN would abort, and whose instruction set can be set."""
    program = (
        "import torch, helpers\n"
        "savi = helpers.small_savi(encoder_kernels=[1, 3], encoder_stride=2, channels=32)\n"
        "for _ in range(5):\n"
        "    savi.loss(torch.randint(256, (8, 2, 16, 16, 3), dtype=torch.uint8))[0].backward()\n"
        "assert savi.convolutions[0].weight.grad.isfinite().all()"
    )
    avx2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2"}
    subprocess.run(
        [sys.executable, "-c", program], cwd=ROOT / "tests", env=os.environ | avx2, check=True
    )
