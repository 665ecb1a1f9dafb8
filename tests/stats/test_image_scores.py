import numpy as np
import pytest

from worldloom.evaluation.measures import psnr, ssim


def test_psnr_and_ssim_by_hand():
    true = np.full((2, 16, 16, 3), 102, np.uint8)
    generated = true.copy()
    generated[:, :4] += 51
    assert psnr(generated, true) == pytest.approx(20)
    assert psnr(generated, true, generated[..., 0] > 102) == pytest.approx(-20 * np.log10(0.2))
    assert ssim(true // 2, true) == pytest.approx(
        (2 * 0.2 * 0.4 + 1e-4) / (0.04 + 0.16 + 1e-4), abs=1e-3
    )


def test_ssim_of_stripes_by_hand():
    """Any window holds mean 0.5 and variance 0.16 of these. Halving the contrast gives 0.04."""
    signs = np.resize([1, -1], 24)[None, None, :, None] * np.ones((1, 24, 1, 3))
    true, faded, inverted = ((127.5 + 255 * gain * signs).round() for gain in (0.4, 0.2, -0.4))
    c2 = 0.03**2
    assert ssim(faded, true) == pytest.approx((2 * 0.08 + c2) / (0.16 + 0.04 + c2), abs=5e-3)
    assert ssim(inverted, true) == pytest.approx((-2 * 0.16 + c2) / (2 * 0.16 + c2), abs=5e-3)


def test_ssim_of_a_texture_is_the_formula_taken_window_by_window():
    rng = np.random.default_rng(0)
    true = rng.integers(60, 200, (1, 14, 17, 3))
    noisy = true + rng.integers(-50, 30, true.shape)
    bell = np.exp(-(np.arange(-5, 6) ** 2) / (2 * 1.5**2))
    weights = np.outer(bell, bell).ravel()
    scores = []
    for row, column, channel in np.ndindex(4, 7, 3):
        x, y = (v[0, row : row + 11, column : column + 11, channel].ravel() for v in (noisy, true))
        mx, my = (np.average(v, weights=weights) for v in (x, y))
        (xx, xy), (_, yy) = np.cov(x, y, ddof=0, aweights=weights)
        c1, c2 = (0.01 * 255) ** 2, (0.03 * 255) ** 2
        scores.append((2 * mx * my + c1) * (2 * xy + c2) / (mx**2 + my**2 + c1) / (xx + yy + c2))
    assert ssim(noisy, true) == pytest.approx(np.mean(scores), abs=1e-4)
    assert np.mean(scores) < 0.9
