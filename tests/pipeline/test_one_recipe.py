"""Projects from `worldloom init --recipe`, and the count of the stages that are left."""

import re

import pytest
from helpers import ROOT, command

from worldloom.pipeline.countdown import countdown
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.graph import RECIPES
from worldloom.pipeline.params import read_yaml
from worldloom.pipeline.presets import apply_preset
from worldloom.pipeline.project import upgrade_project, write_project


@pytest.mark.parametrize("recipe", RECIPES)
def test_a_project_holds_only_its_recipe_even_after_a_preset_and_an_upgrade(
    tmp_path, monkeypatch, recipe
):
    write_project(tmp_path, "toy", [recipe])
    monkeypatch.chdir(tmp_path)
    assert not any("kept as" in line for line in apply_preset(tmp_path / "params.yaml", "small"))
    assert not upgrade_project()
    params, whole = (read_yaml(folder / "params.yaml") for folder in (tmp_path, ROOT))
    assert {key: params[key] for key in RECIPES if key in params} == {recipe: whole[recipe]}
    assert ("mask" in params) == (recipe in ("reason", "plan"))
    graph = read_yaml(tmp_path / "dvc.yaml")
    assert set(re.findall(r"(?:data|reports)/(reason|plan|cdlam|prm)/", str(graph))) == {recipe}
    assert f"reports/{recipe}/claims.json" in graph["stages"]["report"]["deps"]
    assert graph.get("plots", [None])


def test_an_unknown_recipe_and_a_study_of_a_missing_one_are_refused(tmp_path):
    done = command("worldloom", "init", tmp_path / "new", "--recipe", "atari", check=False)
    assert "no recipe named atari. Choose from reason" in done.stdout
    assert not (tmp_path / "new").exists()
    write_project(tmp_path, "toy", ["plan"])
    with pytest.raises(
        WorldloomError, match="is for the recipe prm, and this project has only plan"
    ):
        apply_preset(tmp_path / "params.yaml", "study-prm")
    assert read_yaml(tmp_path / "params.yaml")["preset"] == "toy"


def test_the_countdown_passes_over_the_stages_that_dvc_skipped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph, params = (read_yaml(ROOT / name) for name in ("dvc.yaml", "params.yaml"))
    # Two arms of three stages, after four stages that they share, and then eval and report.
    stages = "prm_train@prm-0", "prm_rollout@prm-0", "prm_decoder@prm_stable-0", "prm_eval"
    lines = [countdown(stage, graph, params) for stage in (*stages, "prm_report", "report")]
    assert [re.findall(r"\d+", line) for line in lines] == [
        ["8", "12"], ["5", "12"], ["3", "12"], ["1", "12"], ["12"], []
    ]  # fmt: skip
