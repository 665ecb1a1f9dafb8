import math

import pytest
import torch
from helpers import ROOT
from torch import nn

from worldloom.cdlam import loss as losses
from worldloom.cdlam.acwm import Acwm, SavedAcwmConfig, velocity_error
from worldloom.cdlam.bridge import Bridge, SavedBridgeConfig
from worldloom.cdlam.debiasing import Stage1Objective
from worldloom.cdlam.lam import Lam, SavedLamConfig
from worldloom.extensions.layered.acwm import LayeredAcwm
from worldloom.extensions.layered.lam import LayeredPretrainingObjective, motion_prior
from worldloom.pipeline.params import read_yaml
from worldloom.recipes.cdlam.params import CdlamParams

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
    assert motion_prior(movers, first, second).item() == pytest.approx(25 / 100)
    movers[..., 2:7, 2:7] = 1
    assert motion_prior(movers, first, second).item() == 0
    assert motion_prior(movers, first, first).item() == pytest.approx(25 / 100)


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
    weights = [0.02 * losses.contrast_share(step / 1000, 0.15, 0.4, 0.25) for step in steps]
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
    assert [losses.contrast_share(progress, 0, 0, 1) for progress in (0, 0.3, 1)] == [1, 1, 1]


# Whole losses, with the default params' weights. With zeros for its weights, a layered decoder
# repeats a plain frame, and its moving layer covers each pixel by this much.
COVER = 1 / (1 + math.e)
TINY = {"layers": 1, "width": 8, "heads": 1, "mlp_dim": 8}
PAPERS = {"video_transformer": {"patch": 8, "transformer": TINY}}


@pytest.fixture(scope="module")
def small():
    return CdlamParams(**read_yaml(ROOT / "params.yaml")).arm("layered")


def zeroed(model):
    for weight in model.parameters():
        nn.init.zeros_(weight)
    return model


def constant(lam):
    """Its z has the mean (3, 4, 0, ...) and a variance of 1, so its KL is 4.5 + 8."""
    zeroed(lam).head.bias.data[:2] = T([3.0, 4.0])
    return lam


def pairs(count):
    """Frames of 256 pixels at 0.2. In the second, one of them is at 1."""
    frames = torch.full((count, 2, 16, 16, 3), 51, dtype=torch.uint8)
    frames[:, 1, 8, 8] = 255
    return frames


def layered_objective(small):
    objective = LayeredPretrainingObjective(small.own_lam, {"size": (16, 16)})
    constant(objective.lam)
    return objective


def test_the_papers_pretraining_loss_by_hand():
    network = {"width": 8, "heads": 2, "mlp_dim": 8, "encoder_layers": 1, "decoder_layers": 1}
    lam = Lam(SavedLamConfig(latent_dim=4, patch=8, size=(16, 16), **network))
    loss, _ = constant(lam).loss(pairs(2), kl_weight=0.01)  # it draws 0.5 everywhere
    assert loss.item() == pytest.approx((255 * 0.3**2 + 0.5**2) / 256 + 0.01 * 12.5)


def test_pretraining_with_our_priors_by_hand(small):
    config, objective = small.own_lam, layered_objective(small)
    sparsity = config.model.decoder.layers.sparsity
    lasting = 0.8**2 / 256 + config.kl_weight * 12.5 + sparsity * COVER
    prior = (25 * (1 - COVER) ** 2 + 231 * COVER**2) / 256  # on the 5 x 5 pixels around the change
    assert objective.eval().loss(pairs(2))[0].item() == pytest.approx(lasting, abs=1e-6)
    prior_steps = round(config.motion_prior * config.train.steps)
    for step, weight in ((prior_steps // 4, 0.075), (2 * prior_steps, 0)):
        objective.step.fill_(step - 1)
        loss, _ = objective.train().loss(pairs(2))
        assert loss.item() == pytest.approx(lasting + weight * prior, abs=1e-6)


def test_stage_1s_total_by_hand(small):
    config, lam = small.lam.objective, layered_objective(small).lam
    objective = Stage1Objective(lam, config, steps=4)
    zeroed(objective.project)[-1].bias.data[0] = 1  # each cosine is 1, and each logit 10 - 3
    mask = torch.zeros(4, 16, 16, dtype=torch.bool)
    mask[0, 8, 8] = True
    batch = pairs(4), mask, T([0, 0, 1, -1]), torch.arange(4)
    before_any_step = objective.eval().loss(*batch)[1]
    loss, terms = objective.train().loss(*batch)
    assert before_any_step["zero"] == terms["zero"]
    expected = {
        "reconstruction": (config.foreground_weight + 3 * config.background_weight) * 0.8**2 / 1024,
        "kl": 12.5 + config.free_bits * (lam.config.learned_dim - 2),
        "contrast": (softplus(-7) + 2 * softplus(7)) / 3,
        "zero": (5 / 5 - config.zero_margin) ** 2,
    }
    assert {key: term.item() for key, term in terms.items()} == pytest.approx(expected, rel=1e-4)
    total = (
        expected["reconstruction"]
        + config.kl_weight * expected["kl"]
        + config.contrast_weight * 0.4 * expected["contrast"]  # step 1 of 4, on the way to its peak
        + config.zero_weight * expected["zero"]
        + lam.config.decoder.layers.sparsity * COVER
    )
    assert loss.item() == pytest.approx(total, abs=2e-6)


def test_the_layered_world_models_loss_by_hand(small):
    config, lam = small.pretrain_acwm.model, layered_objective(small).lam.config
    frames = torch.full((2, config.frames + 1, 16, 16, 3), 153, dtype=torch.uint8)
    frames[:, 0] = 51  # so each pixel is 0.4 off
    latents = torch.ones(2, config.frames, lam.latent_dim)
    loss, _ = zeroed(LayeredAcwm.for_lam(config, lam)).loss(frames, latents)
    scale = config.robust_scale
    robust = 2 * scale * (math.hypot(0.4, scale) - scale)
    assert loss.item() == pytest.approx(robust + config.decoder.layers.sparsity * COVER, abs=1e-6)


def test_the_papers_world_models_loss_by_hand(monkeypatch):
    def normal(shape, _):
        """The level is then 0.5, which the shift takes to 5 / 6."""
        return torch.zeros(shape) if len(shape) == 1 else torch.randn(shape)

    monkeypatch.setattr("worldloom.cdlam.acwm.normal", normal)
    config = SavedAcwmConfig(frames=2, decoder=PAPERS, latent_dropout=0, size=(8, 8), latent_dim=2)
    frames = torch.zeros(1, 3, 8, 8, 3, dtype=torch.uint8)
    frames[:, 1] = 255
    loss, _ = zeroed(Acwm(config)).loss(frames, torch.ones(1, 2, 2))
    # It takes the clean video for 0, so the velocity is off by -x / level, with x at 1 and then -1.
    assert loss.item() == pytest.approx(1.2**2 + 0.1 * 2.4**2, rel=1e-5)


def test_the_bridges_loss_by_hand(small):
    config = small.bridge.model
    bridge = Bridge(SavedBridgeConfig(**config.model_dump(), command_dim=1, latent_dim=1))
    bridge.to_latent, bridge.read_out = (nn.Linear(1, 1, bias=False) for _ in range(2))
    bridge.to_latent.weight.data[:], bridge.read_out.weight.data[:] = 2, 0.25
    bridge.commands.std[:], bridge.latents.mean[:] = 10, 1
    loss, _ = bridge.loss(T([[20.0]]), T([[7.0]]))  # which stand for 2 and 6
    cycle, read_out = (4 / 4 - 2) ** 2, (6 / 4 - 2) ** 2
    assert loss.item() == pytest.approx(
        (4 - 6) ** 2 + config.cycle_weight * cycle + config.read_out_weight * read_out
    )
