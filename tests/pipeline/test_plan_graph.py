"""The `plan` graph on the toy preset."""

import numpy as np
import pandas as pd
import pytest
from projects import dvc, read, run_example, set_params, toy_project

import worldloom
from worldloom.params import read_yaml


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return toy_project(tmp_path_factory, "plan")


def test_the_graph_ends_in_results_and_a_report(built):
    reports = built / "reports/plan"
    assert [claim["id"] for claim in read(reports / "claims.json")] == [
        "plan.state_beats_random", "plan.pixels_beats_random", "plan.masking_helps",
    ]  # fmt: skip
    metrics = read(reports / "metrics.json")
    assert {"success_state", "success_pixels", "block_error"} <= set(metrics)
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


def test_videosaur_can_be_the_encoder_and_a_mismatch_is_refused(built):
    videosaur = read_yaml(built / "params.yaml")["reason"]["encoders"]["videosaur"]
    arm = {"encoder": "videosaur", "predictor": {"egocentric": False}}
    set_params(built, {"plan": {"encoders": {"videosaur": videosaur}, "arms": {"patches": arm}}})
    dvc(built, "repro", "plan_trials@patches-0")
    predictor = worldloom.load_model(built / "data/plan/predictors/patches-0")
    frame = np.zeros((96, 96, 3), np.uint8)
    with pytest.raises(worldloom.WorldloomError, match="another encoder"):
        worldloom.Planner(
            predictor, worldloom.load_model(built / "data/plan/encoders/colours"), frame
        )
