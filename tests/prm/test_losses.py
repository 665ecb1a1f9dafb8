"""Each loss that trains, as its model computes it, against a value worked by hand."""

import math
import re

import pytest
import torch
from helpers import ROOT

from worldloom.baselines.rssm.config import RssmConfig
from worldloom.baselines.rssm.model import MIN_STD, Rssm
from worldloom.extensions.stable_prm.config import StablePrmConfig
from worldloom.extensions.stable_prm.model import RefitObjective, StablePrm, vicreg_terms
from worldloom.prm.config import PrmConfig
from worldloom.prm.decoder import Decoder, DecoderConfig
from worldloom.prm.model import ActionQueryAttention, Prm
from worldloom.training.config import TransformerConfig

SHAPE = {"encoder": {"channels": [8] * 5, "stem_stride": 1}, "size": (2, 2), "actions": 2}
TRANSFORMER = {"layers": 1, "width": 8, "heads": 1, "mlp_dim": 8}
PRM = SHAPE | {"latent_dim": 2, "window": 3, "transformer": TRANSFORMER}
BLACK = torch.zeros(1, 3, 2, 2, 3, dtype=torch.uint8)


def fixed(module, output):
    module.forward = lambda *_: torch.tensor(output)


def test_prms_loss_is_the_mean_cosine_error_of_each_next_latent():
    model = Prm(PrmConfig(**PRM))
    fixed(model.encoder, [[[1.0, 0], [3, 4], [0, -2]]])
    # Action 0 predicts (2, 0), and action 1 predicts (0, 2).
    model.dynamics.forward = lambda states, actions, cache: 2 * torch.eye(2)[actions]
    loss, _ = model.loss(BLACK, torch.tensor([[0, 1, 0]]))
    assert loss.item() == pytest.approx(((1 - 3 / 5) + (1 + 1)) / 2)


def test_the_variance_term_is_taken_within_each_game_and_weighs_games_alike():
    moving = [[0.1, 0.3], [-0.1, -0.3]]
    latents = torch.tensor([moving, moving, [[5.0, -5.0]] * 2])  # the second game never changes
    variance, covariance = vicreg_terms(latents, torch.tensor([7, 7, 2]), min_std=0.4)
    assert variance.item() == pytest.approx((0.3 + 0.1 + 0.4 + 0.4) / 4, abs=1e-3)
    assert covariance.item() == pytest.approx(1)


def test_stable_prms_loss_is_the_weighted_sum_of_its_four_terms():
    weights = {"variance_weight": 3, "covariance_weight": 5, "inverse_weight": 7, "min_std": 0.5}
    model = StablePrm(StablePrmConfig(**PRM, remedies=weights))
    # They have mean 0, each dimension's variance is 0.06, and the two correlate by -1/2.
    fixed(model.encoder, [[[0.3, 0], [0, 0.3], [-0.3, -0.3]]])
    # Its logits are the changes, (-0.3, 0.3) and (-0.3, -0.6), over each dimension's RMS change.
    rise = 0.3 / 0.225**0.5
    model.inverse.forward = lambda pairs: pairs[..., 2:]
    loss, terms = model.loss(BLACK, torch.tensor([[1, 0, 0]]))
    expected = {
        "cosine": (1 + (1 + 0.5**0.5)) / 2,  # its residual starts at 0, so it copies
        "variance": 0.5 - 0.06**0.5,
        "covariance": 1 / 4,
        "inverse": (math.log(1 + math.exp(-1 - rise)) + math.log(1 + math.exp(1 - 2 * rise))) / 2,
    }
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected, abs=1e-5)
    cosine, variance, covariance, inverse = expected.values()
    total = cosine + 3 * variance + 5 * covariance + 7 * inverse
    assert loss.item() == pytest.approx(total, abs=1e-4)


def test_the_refit_feeds_predictions_back_and_weighs_step_n_by_one_over_its_root():
    model = StablePrm(StablePrmConfig(**PRM))  # it starts by copying, so it stays at (1, 0)
    latents = torch.tensor([[[1.0, 0], [3, 4], [0, 2]]])
    loss, _ = RefitObjective(model).loss(latents, torch.tensor([[0, 1, 0]]))
    assert loss.item() == pytest.approx((0.4 + 1 / 2**0.5) / (1 + 1 / 2**0.5))


def test_an_absolute_refit_starts_from_the_last_frame_of_its_context():
    model = StablePrm(StablePrmConfig(**PRM | {"window": 4}, predicts_length=True))
    latents = torch.tensor([[[0.0, 0], [1, 1], [3, 3], [7, 7]]])  # copying is 1, 2 and then 6 off
    loss, _ = RefitObjective(model, context=2).eval().loss(latents, torch.zeros(1, 4).long())
    assert loss.item() == pytest.approx((1 + 2 + 6 / 2**0.5) / (2 + 1 / 2**0.5))


def test_prms_open_loop_loss_feeds_its_predictions_back():
    model = Prm(PrmConfig(**PRM, open_loop=True))
    fixed(model.encoder, [[[1.0, 0], [0, 1], [0, 1]]])
    model.dynamics.forward = lambda states, actions, cache: states
    assert model.loss(BLACK, torch.zeros(1, 3).long())[0].item() == pytest.approx(1)


@pytest.mark.parametrize(("free_nats", "kl"), [(1, 2), (3, 3)])
def test_the_rssms_loss_is_half_the_squared_error_and_the_balanced_kl(free_nats, kl):
    sizes = {"deterministic_dim": 2, "stochastic_dim": 1, "channels": 2, "games": ["a"]}
    model = Rssm(RssmConfig(**SHAPE, **sizes, kl_weight=0.1, free_nats=free_nats))
    model.background += 0.5  # its decoder starts at 0, so each of the 12 values is 0.5 off
    heads = model.posterior[-1], model.prior[-1]
    with torch.no_grad():
        for head, mean in zip(heads, (2, 0), strict=True):  # N(2, 1) against N(0, 1)
            head.weight.zero_()
            head.bias.copy_(torch.tensor([mean, math.log(math.expm1(1 - MIN_STD))]))
    loss, _ = model.loss(BLACK, torch.tensor([[0, 1, 0]]), torch.zeros(1))
    assert loss.item() == pytest.approx(12 * 0.25 / 2 + 0.1 * kl)
    loss.backward()
    # The KL's slope in each mean is 2, of which the prior gets 0.8. Under its free nats it is 0.
    slopes = [0.1 * 0.2 * 2, -0.1 * 0.8 * 2] if free_nats < 2 else [0, 0]
    assert [head.bias.grad[0].item() for head in heads] == pytest.approx(slopes)


def test_the_decoders_loss_is_the_mean_squared_error_from_each_games_own_background():
    model = Decoder(DecoderConfig(channels=2, latent_dim=2, size=(2, 2), games=["a", "b"]))
    model.backgrounds[1] = 0.5
    frames = torch.full((2, 2, 2, 3), 51, dtype=torch.uint8)
    loss, _ = model.loss(torch.ones(2, 2), torch.tensor([0, 1]), frames)
    assert loss.item() == pytest.approx((0.2**2 + 0.3**2) / 2)


def test_actions_only_choose_among_the_states():
    torch.manual_seed(0)
    attend = ActionQueryAttention(TransformerConfig(**TRANSFORMER), window=3)
    actions, others, states = torch.randn(3, 1, 3, 8)
    first, second = attend(actions, states)[0], attend(others, states)[0]
    torch.testing.assert_close(first[:, 0], second[:, 0])  # there is one state to choose from
    assert not torch.allclose(first[:, 1:], second[:, 1:])


def test_the_training_loop_in_the_docs_lowers_the_loss():
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/prm.md").read_text(), re.S)
    torch.manual_seed(0)
    exec(blocks[1], names := {})
    assert names["loss"] < 0.3  # an untrained model's is about 1
    assert names["future"].shape == (4, 8, 32)
