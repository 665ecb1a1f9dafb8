"""The `plan` graph on the toy preset."""

import json
import re

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, command
from projects import add_examples, dvc, ran, read, run_example, set_params, study_block, toy_project
from ruamel.yaml import YAML

import worldloom
from worldloom.pipeline.presets import preset_text, write_preset


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return toy_project(tmp_path_factory, "plan")


def test_the_graph_ends_in_results_and_a_report(built):
    reports = built / "reports/plan"
    assert [claim["id"] for claim in read(reports / "claims.json")] == [
        "plan.state_beats_random", "plan.pixels_beats_random", "plan.masking_helps",
    ]  # fmt: skip
    metrics = read(reports / "metrics.json")
    assert {"success_state", "success_pixels", "success_learned", "block_error"} <= set(metrics)
    assert metrics["arms"]["no_action"]["strict_last"] == 0
    goals = pd.read_parquet(reports / "results.parquet").groupby("arm").goal.agg(tuple)
    assert goals.to_dict() == dict.fromkeys(
        ["cjepa", "oc_jepa", "state", "random", "no_action"], (0, 1, 2, 3)
    )
    assert "failed" in (reports / "index.html").read_text()


def test_the_gymnasium_loop_in_the_docs(built, monkeypatch):
    monkeypatch.chdir(built)
    names = run_example("plan.md")
    assert names["env"].action_space.contains(names["action"])
    assert not np.array_equal(names["seen"]["pixels"], names["goal"]["pixels"])


def test_a_second_clone_pulls_from_a_folder_and_reruns_nothing(built):
    dvc(built, "remote", "add", "--default", "shelf", built.parent / "shelf")
    dvc(built, "push", "--with-deps", "plan_report")
    for words in ("add --all", "commit --message built", "clone . ../clone"):
        command("git", *words.split(), cwd=built)
    clone = built.parent / "clone"
    dvc(clone, "pull", "--with-deps", "plan_report")
    assert ran(dvc(clone, "repro", "plan_report")) == set()
    assert read(clone / "reports/plan/metrics.json") == read(built / "reports/plan/metrics.json")


def test_dino_wm_the_true_simulator_and_the_cluttered_variant_run_as_arms(built):
    study, before = study_block("planning", "plan"), (built / "params.yaml").read_text()
    names = "dino_wm", "oc_dino_wm", "simulator", "cluttered_colours"
    arms = {name: study["arms"][name] for name in names}
    arms["dino_wm"] = arms["dino_wm"] | {"train": {"batch_size": 16}}  # and toy's few steps
    set_params(
        built,
        {
            "plan": {
                "encoders": {
                    name: study["encoders"][name] for name in ("patches", "colours_cluttered")
                },
                "variants": study["variants"],
                "arms": arms,
                "efforts": [],
            }
        },
    )
    dvc(built, "repro", *(f"plan_trials@{arm}-0" for arm in arms))
    (built / "params.yaml").write_text(before)
    trials = [pd.read_parquet(built / f"data/plan/trials/{arm}-0/trials.parquet") for arm in arms]
    assert [(table.tokens[0], table.candidates[0]) for table in trials] == [
        ("49 x 12", 40),
        ("4 x 7", 40),
        ("", 40),
        ("4 x 8", 40),
    ]
    assert pd.read_parquet(built / "data/plan/grades/colours_cluttered.parquet").blind.all()


def test_videosaur_can_be_the_encoder_and_a_mismatch_is_refused(built):
    videosaur = YAML().load(preset_text("toy"))["reason"]["encoders"]["motion"]
    videosaur["system"] = "videosaur"
    del videosaur["geometry"]
    arm = {"encoder": "plain", "predictor": {"egocentric": False}}
    set_params(built, {"plan": {"encoders": {"plain": videosaur}, "arms": {"learned": arm}}})
    dvc(built, "repro", "plan_trials@learned-0")
    predictor = worldloom.load_model(built / "data/plan/predictors/learned-0")
    frame = np.zeros((96, 96, 3), np.uint8)
    with pytest.raises(worldloom.WorldloomError, match="another encoder"):
        worldloom.Planner(
            predictor, worldloom.load_model(built / "data/plan/encoders/colours"), frame
        )


def test_a_users_predictor_and_encoder_plan_and_get_their_claims(built):
    add_examples(built, "my_action_predictor", "my_encoder")
    set_params(built, {"plan": {"encoders": None, "arms": None}})
    encoders = {"discs": {"system": "my_encoder:MyEncoder", "options": {"num_slots": 4}}}
    mine = {"system": "my_action_predictor:MyActionPredictor", "encoder": "discs"}
    arms = {"cjepa": {"encoder": "state"}, "first": {"encoder": "discs"}, "mine": mine}
    set_params(
        built, {"plan": {"encoders": encoders, "arms": arms}, "studies": {"planning": "plan"}}
    )
    dvc(built, "repro", "study")
    claims = {claim["id"] for claim in read(built / "reports/studies/planning/claims.json")}
    assert {"plan.mine.beats_random", "plan.mine.beats_first"} <= claims
    assert any(claim.startswith("planning.mine_beats_") for claim in claims)


def test_a_gymnasium_id_is_planned_in_by_the_params_in_the_docs(built, monkeypatch):
    block = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/tasks.md").read_text(), re.S)[1]
    params = built / "params.yaml"
    write_preset(params, "toy")
    set_params(built, YAML(typ="safe").load(block))
    edited = read(params)
    del edited["plan"]["arms"]["oc_jepa"], edited["plan"]["encoders"]["colours"]
    params.write_text(json.dumps(edited))
    dvc(built, "repro", "plan_report")
    metrics = read(built / "reports/plan/metrics.json")
    assert {"success_state", "success_learned", "state_error"} <= set(metrics)
    assert "Push-T" not in (built / "reports/plan/index.html").read_text()
    monkeypatch.chdir(built)
    names = run_example("tasks.md")
    assert names["env"].action_space.contains(names["action"])
    set_params(built, {"plan": {"success": {"tolerance": 0.05}}})
    assert ran(dvc(built, "repro", "plan_goals")) >= {"plan_goals"}
