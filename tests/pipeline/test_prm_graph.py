"""The `prm` graph on the toy preset."""

import re
import runpy
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from projects import dvc, ran, read, run_example, set_params, toy_project
from ruamel.yaml import YAML

import worldloom
from worldloom.data.store.video_files import write_video
from worldloom.pipeline.params import read_yaml


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return toy_project(tmp_path_factory, "prm")


def test_the_graph_ends_in_results_and_a_report(built):
    reports = built / "reports/prm"
    claims = [claim["id"] for claim in read(reports / "claims.json")]
    assert {"prm.follows_player", "prm.generalises", "prm.beats_copy", "prm.steers_player"} < set(
        claims
    )
    assert re.search(
        r"Training data.*prm_stable\W+td\W+td\W+4\W", (reports / "index.html").read_text(), re.S
    )
    metrics = read(reports / "metrics.json")
    assert {"useful_horizon", "flattens_at"} <= set(metrics) & set(metrics["unseen"])
    results = pd.read_parquet(reports / "results.parquet")
    assert (len(results), len(results.model_player[0])) == (2 * 4, 16)
    page = (reports / "index.html").read_text()
    for arm, own in (("prm_stable", metrics), ("prm", metrics["arms"]["prm"])):
        assert (f">{arm} has COLLAPSED" in page) == own["collapsed"]


def test_the_python_example_in_the_docs(built, monkeypatch):
    monkeypatch.chdir(built)
    assert run_example("prm.md")["frames"].shape == (16, 32, 32, 3)


def test_the_rssm_is_compared_on_known_games_and_a_model_learns_the_unseen_one(built):
    adapt = {"episodes": [1], "train": {"steps": 2, "batch_size": 4, "lr": 1e-3}}
    arms = {"rssm": {"system": "rssm"}, "prm_stable": {"adapt": adapt}}
    set_params(built, {"studies": {"mine": "prm"}, "prm": {"arms": arms}})
    stages = ran(dvc(built, "repro", "study"))
    assert {stage for stage in stages if "prm_stable" in stage} == {"prm_rollout@prm_stable-0"}
    claims = {claim["id"]: claim for claim in read(built / "reports/studies/mine/claims.json")}
    assert "prm.rssm_beats_copy" in claims["prm.matches_rssm"]["needs"]
    assert claims["prm.pretraining_helps"]["n"] == 2
    assert "unseen" not in read(built / "reports/prm/metrics.json")["arms"]["rssm"]
    assert "Learning a new game" in (built / "reports/prm/index.html").read_text()


def test_a_users_model_is_trained_on_their_recorded_play_and_a_changed_file_is_seen(
    built, tmp_path
):
    rng = np.random.default_rng(0)
    for number in range(5):
        write_video(
            tmp_path / f"{number}.mp4",
            rng.integers(256, size=(24, 32, 32, 3), dtype=np.uint8),
            10,
            20,
        )
        np.save(tmp_path / f"{number}.actions.npy", np.arange(24) % 3)
    shutil.copy(ROOT / "examples/my_game_model.py", built)
    params = read_yaml(built / "params.yaml")
    params["prm"] |= {
        "source": str(tmp_path),
        "arms": {"mine": {"system": "my_game_model:MyGameModel"}},
    }
    YAML().dump(params, built / "params.yaml")
    dvc(built, "repro", "prm_report")
    assert "not known" in read(built / "reports/prm/claims_left_out.json")["prm.follows_player"]
    assert "prm.beats_copy" in {claim["id"] for claim in read(built / "reports/prm/claims.json")}
    system = runpy.run_path(built / "my_game_model.py")["MyGameModel"]
    assert worldloom.load_model(built / "data/prm/models/mine-0", system).config.actions == 3
    np.save(tmp_path / "0.actions.npy", np.arange(24) % 5)
    assert "prm_data" in ran(dvc(built, "repro", "prm_data"))
