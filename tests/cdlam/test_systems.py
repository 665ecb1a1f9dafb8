"""Which LAM and ACWM the params choose, and what each stage's code then holds."""

import re

import pytest
import torch
from helpers import ROOT
from ruamel.yaml import YAML

from worldloom.cdlam.acwm import Acwm
from worldloom.cdlam.lam import Lam
from worldloom.pipeline.arms import overlaid
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.fingerprints import fingerprints
from worldloom.pipeline.params import read_yaml, validate
from worldloom.pipeline.presets import preset_text
from worldloom.pipeline.systems import system_named
from worldloom.recipes.cdlam.params import CdlamParams
from worldloom.recipes.cdlam.report import models_part

GRAPH = read_yaml(ROOT / "dvc.yaml")
SMALL = read_yaml(ROOT / "params.yaml")
PAPER = YAML(typ="safe").load(preset_text("paper"))


def code_of(stage, params, arm="cdlam"):
    """The files in every fingerprint that a stage depends on."""
    entry = GRAPH["stages"][stage]
    deps = [f"{dep}/".replace("${item.arm}", arm) for dep in entry.get("do", entry)["deps"]]
    return {
        file
        for name, fingerprint in fingerprints(GRAPH, params).items()
        if f"data/code/{name}/".startswith(tuple(deps))
        for file in fingerprint.hashes()
    }


@pytest.mark.parametrize("params", [SMALL, PAPER], ids=["small", "paper"])
def test_stage_1s_loss_is_in_no_other_trainings_fingerprint(params):
    loss = "worldloom/cdlam/loss.py"
    assert loss in code_of("cdlam_lam", params)
    for stage in ("cdlam_pretrain", "cdlam_acwm", "cdlam_adapt", "cdlam_score"):
        assert loss not in code_of(stage, params), stage
    assert "worldloom/cdlam/debiasing_config.py" not in code_of("cdlam_pretrain", params)


def test_each_stage_depends_on_the_chosen_models_code():
    for stage in ("cdlam_lam", "cdlam_acwm", "cdlam_score"):
        assert "worldloom/extensions/layered/lam.py" in code_of(stage, SMALL, "layered"), stage
    for stage in ("cdlam_pretrain", "cdlam_acwm", "cdlam_adapt", "cdlam_score"):
        assert "worldloom/extensions/warping/acwm.py" in code_of(stage, SMALL), stage
    for stage in ("cdlam_lam", "cdlam_score"):
        controls = "worldloom/extensions/fixed_lams/controls.py"
        assert controls in code_of(stage, SMALL, "flow") - code_of(stage, SMALL), stage
    assert not [file for file in code_of("cdlam_pretrain", PAPER) if "extensions" in file]


def test_the_paper_preset_makes_the_papers_models():
    cdlam = validate(CdlamParams, PAPER).cdlam
    lam, acwm = cdlam.pretrain.lam, cdlam.pretrain.acwm
    with torch.device("meta"):
        made = system_named("cdlam.pretrain.lam", lam.system).make(lam, {"size": (32, 32)}).lam
        assert type(made) is Lam
        assert type(system_named("cdlam.pretrain.acwm", acwm.system).make(acwm, made)) is Acwm


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"pretrain": {"lam": {"motion_prior": 1}}}, "unknown key cdlam.pretrain.lam.motion_prior"),
        ({"pretrain": {"acwm": {"system": "mine"}}}, "acwm.system is 'mine': write cdlam, layered"),
        (
            {"arms": {"layered": {"lam": {"options": {"model": {"holding": False}}}}}},
            "carried needs",
        ),
        ({"arms": {"layered": {"lam": {"system": "flow"}}}}, "With another LAM, set it to false"),
        ({"pretrain": {"acwm": {"model": {"painter": None}}}}, "CHANGELOG"),
        ({"arms": {"flow": {"lam": {"system": "flo"}}}}, "write cdlam, layered, flow, features"),
        ({"arms": {"flow": {"lam": {"options": {"x": 1}}}}}, "key cdlam.arms.flow.lam.options.x"),
        ({"arms": {"flow": {"lam": {"planted_bias": 1}}}}, "needs a trained LAM"),
        (
            {"arms": {"flow": {"lam": {"system": "table", "options": {"path": "no"}}}}},
            "no such file",
        ),
        ({"frame_size": [64, 96]}, "`transposed` needs a square"),
        ({"actions": {"wrist_cameras": ["arm"]}}, "arm is not a source"),
        ({"arms": {"cdlam": {"pretrain_acwm": {"x": 1}}}}, "key cdlam.arms.cdlam.pretrain_acwm.x"),
    ],
)
def test_settings_that_do_not_fit_their_system_are_refused(change, error):
    with pytest.raises(WorldloomError, match=error):
        validate(CdlamParams, overlaid(SMALL, {"cdlam": change}))


def test_params_that_name_no_system_are_refused():
    params = read_yaml(ROOT / "params.yaml")
    del params["cdlam"]["pretrain"]["lam"]["system"]
    with pytest.raises(
        WorldloomError, match=r"missing key cdlam\.pretrain\.lam\.system.*CHANGELOG"
    ):
        validate(CdlamParams, params)


def test_the_report_says_whose_models_they_are():
    systems = {"a": ("layered", "cdlam"), "b": ("cdlam", "warping")}
    (table,) = models_part(systems, ["a", "b"]).tables
    assert [["ours" in cell for cell in row[1:]] for row in table.rows] == [[1, 0], [0, 1]]


def test_the_training_loop_in_the_docs():
    page = (ROOT / "docs/cdlam.md").read_text().partition("## Training in your own loop")[2]
    names = {}
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], names)
    assert names["terms"].keys() == {"reconstruction", "kl", "contrast", "zero"}
    assert names["video"].shape == (4, 32, 32, 3)


def test_another_preset_keeps_the_arms_that_name_a_users_latents():
    mine = {"lam": {"system": "table", "options": {"path": "latents"}}}
    earlier = overlaid(SMALL, {"cdlam": {"arms": {"mine": mine}}})
    arms = YAML(typ="safe").load(preset_text("toy", earlier))["cdlam"]["arms"]
    assert arms["mine"] == mine
    assert "features" not in arms
