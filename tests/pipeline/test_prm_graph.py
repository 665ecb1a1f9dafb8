"""The `prm` graph on the toy preset."""

import re
import shutil

import pandas as pd
import pytest
from helpers import command
from projects import dvc, ran, read, run_example, set_params, toy_project

from worldloom.data.store.sequences import SequenceStore, write_sequences


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return toy_project(tmp_path_factory, "prm")


def test_the_graph_ends_in_results_and_a_report(built):
    reports = built / "reports/prm"
    claims = [claim["id"] for claim in read(reports / "claims.json")]
    assert claims == ["prm.beats_copy", "prm.uses_actions", "prm.generalises"]
    assert re.search(
        r"Training data.*prm_stable\W+td\W+td\W+4\W", (reports / "index.html").read_text(), re.S
    )
    metrics = read(reports / "metrics.json")
    assert {"useful_horizon", "flattens_at"} <= set(metrics) & set(metrics["unseen"])
    results = pd.read_parquet(reports / "results.parquet")
    assert (len(results), len(results.model_changed_psnr[0])) == (2 * 4, 18)
    page = (reports / "index.html").read_text()
    for arm, own in (("prm_stable", metrics), ("prm", metrics["arms"]["prm"])):
        assert (f">{arm} has COLLAPSED" in page) == own["collapsed"]


def test_the_python_example_in_the_docs(built, monkeypatch):
    monkeypatch.chdir(built)
    assert run_example("prm.md")["frames"].shape == (16, 32, 32, 3)


def test_strips_without_latents_as_the_first_release_stored_them_are_reported(built, tmp_path):
    project = shutil.copytree(built, tmp_path / "project")
    strips = "data/prm/rollouts/prm_stable-0/strips"
    store = SequenceStore(built / strips, "strips")
    with write_sequences(project / strips, "strips") as writer:
        for record in store.records:
            frames = {key: store.sequence(record["name"], key)[:] for key in ("true", "decoded")}
            writer.add({key: record[key] for key in ("name", "group")}, **frames)
    command("worldloom", "stage", "prm/report", cwd=project)
    pages = [(root / "reports/prm/index.html").read_text() for root in (built, project)]
    assert ["s nearest," in page for page in pages] == [True, False]
    assert "Rows: truth, prm_stable" in pages[1]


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
