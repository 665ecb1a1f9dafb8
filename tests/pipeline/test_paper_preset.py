"""The paper preset's models build, and a step lowers their loss.

A CPU holds two of the largest transformers' layers; the rest are only counted.
"""

import pytest
import torch

from worldloom.cdlam.acwm import Acwm, SavedAcwmConfig
from worldloom.cdlam.debiasing import Stage1Objective
from worldloom.cdlam.lam import Lam, SavedLamConfig
from worldloom.cjepa.action_model import ActionCjepa
from worldloom.cjepa.config import ActionCjepaConfig
from worldloom.pipeline.params import read_yaml
from worldloom.pipeline.presets import write_preset
from worldloom.prm.config import PrmConfig
from worldloom.prm.model import Prm
from worldloom.recipes.cdlam.params import CdlamParams
from worldloom.recipes.plan.params import PlanParams
from worldloom.recipes.prm.params import PrmParams


@pytest.fixture(scope="module")
def params(tmp_path_factory):
    path = tmp_path_factory.mktemp("paper") / "params.yaml"
    write_preset(path, "paper")
    return read_yaml(path)


def frames(*shape):
    return torch.randint(256, (*shape, 3), dtype=torch.uint8)


def assert_steps(model, *batch, lr=1e-3):
    optimizer, losses = torch.optim.SGD(model.eval().parameters(), lr), []
    for _ in range(2):
        torch.manual_seed(0)
        losses.append(model.loss(*batch)[0])
        losses[-1].backward()
        optimizer.step()
    assert losses[1] < losses[0]


def test_plan(params):
    arm = PlanParams(**params).arm("cjepa")
    config = ActionCjepaConfig(
        **arm.predictor.model_dump(), slot_dim=128, mask=arm.mask, encoder_id=""
    )
    assert_steps(
        ActionCjepa(config),
        torch.randn(2, 4, 4, 128),
        torch.randn(2, 4, 4),
        torch.randn(2, 4, 10),
    )


def test_prm(params):
    prm = PrmParams(**params).prm
    assert len(prm.games.known + prm.games.other) == 40
    model = Prm(PrmConfig(**prm.model.model_dump(), size=prm.play.size, actions=18))
    assert_steps(
        model, frames(1, 16, *prm.play.size), torch.randint(18, (1, 16)), torch.zeros(1), lr=1e-4
    )


def test_cdlam(params):
    cdlam = CdlamParams(**params).cdlam
    lam, acwm = (part.model.model_dump() for part in (cdlam.pretrain.lam, cdlam.pretrain.acwm))
    with torch.device("meta"):
        assert (
            sum(w.numel() for w in Lam(SavedLamConfig(**lam, size=cdlam.frame_size)).parameters())
            > 600e6
        )
    for block in (
        lam["encoder"],
        lam["decoder"]["video_transformer"]["transformer"],
        acwm["decoder"]["video_transformer"]["transformer"],
    ):
        block["layers"] = 2
    objective = Stage1Objective(Lam(SavedLamConfig(**lam, size=(48, 64))), cdlam.lam.objective, 1)
    objective.mean_square.fill_(1)
    assert_steps(
        objective,
        frames(2, 2, 48, 64),
        torch.rand(2, 48, 64) > 0.5,
        torch.zeros(2),
        torch.arange(2),
        lr=1e-6,
    )
    assert_steps(
        Acwm(SavedAcwmConfig(**acwm, size=(48, 64), latent_dim=32)),
        frames(1, 13, 48, 64),
        torch.randn(1, 13, 32),
    )
