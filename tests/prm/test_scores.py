from itertools import product

import numpy as np
import pandas as pd
import pytest

from worldloom.data.store.folders import write_json
from worldloom.evaluation.horizons import (
    error_bound,
    flattening_step,
    growth_constants,
    useful_horizon,
)
from worldloom.evaluation.intervals import Estimate
from worldloom.evaluation.open_loop import pixel_scores
from worldloom.recipes.prm.results import OpenLoop, judge_claims


def test_the_useful_horizon_stops_at_the_first_step_in_doubt():
    assert useful_horizon([Estimate(-1, -2, high) for high in (-0.5, -0.1, 0.1, -0.5)]) == 2
    assert useful_horizon([Estimate(-1, -2, -0.5)] * 4) == 4


def test_the_flattening_step():
    assert flattening_step(np.array([1, 5, 8.9, 9.1, 10, 10, 10, 10])) == 4


def test_the_bound_by_hand():
    assert growth_constants(
        np.array([1, 2, 4]), np.array([1, 0.5, 0.7]), np.array([0, 1.5, 3.5])
    ) == (1, 1.75)
    assert error_bound(0.5, 2, 3).tolist() == [0.5, 1.5, 3.5]
    assert error_bound(0.5, 1, 3).tolist() == [0.5, 1, 1.5]


def test_changed_pixels_are_those_unlike_the_first_frame():
    true = np.zeros((1, 3, 4, 4, 3), np.uint8)
    true[0, 2, 0] = 51
    scores = pixel_scores(0 * true[:, 1:], true)
    np.testing.assert_allclose(scores["l1"], [0, 0.05], atol=1e-6)
    np.testing.assert_allclose(scores["changed_l2"], [np.nan, 0.04], atol=1e-6)
    assert scores["psnr"][1] == pytest.approx(20)


@pytest.mark.parametrize(("collapsed", "verdict"), [(False, "supported"), (True, "inconclusive")])
def test_a_collapsed_arm_wins_no_claim_however_low_its_error(tmp_path, collapsed, verdict):
    rows = [
        {"condition": condition, "cosine": error, "episode": episode, "step": step}
        for condition, error in (("model", 0.0), ("copy", 1.0), ("shuffled", 1.0))
        for episode in range(25)
        for step in range(1, 6)
    ]
    write_json(tmp_path / "prm_stable-0/health.json", {"known": {"collapsed": collapsed}})
    steps = pd.DataFrame(rows).assign(group="known", spread=1.0, changed_l2=1.0)
    steps.to_parquet(tmp_path / "prm_stable-0/steps.parquet")
    claims = judge_claims(OpenLoop(tmp_path, ["prm_stable"], [0]))
    assert {c.id: c.verdict for c in claims.judged} == dict.fromkeys(
        ["prm.beats_copy", "prm.uses_actions"], verdict
    )
    assert len(claims.left_out) == 4
    assert {(c.kind, "constant" in c.note) for c in claims.judged} == {("floor", collapsed)}


@pytest.mark.parametrize(("copying", "verdict"), [(3.0, "supported"), (2.0, "inconclusive")])
def test_an_rssm_that_does_not_beat_copying_is_not_worth_matching(tmp_path, copying, verdict):
    errors = {"prm_stable": (1.0, 3.0), "rssm": (2.0, copying)}
    for (arm, (model, control)), seed in product(errors.items(), range(3)):
        rows = [
            {"condition": name, "cosine": error, "changed_l2": error, "episode": n, "step": step}
            for name, error in (("model", model), ("copy", control), ("shuffled", control))
            for n, step in product(range(25), range(1, 6))
        ]
        write_json(tmp_path / f"{arm}-{seed}/health.json", {"known": {"collapsed": False}})
        steps = pd.DataFrame(rows).assign(group="known", spread=1.0)
        steps.to_parquet(tmp_path / f"{arm}-{seed}/steps.parquet")
    claim = judge_claims(OpenLoop(tmp_path, list(errors), [0, 1, 2])).judged[-1]
    assert (claim.id, claim.verdict) == ("prm.matches_rssm", verdict)


def test_a_model_that_loses_to_copying_on_known_games_earns_nothing_on_unseen_ones(tmp_path):
    errors = {"known": 2.0, "unseen": 0.0}
    steps = pd.DataFrame(
        {"group": group, "condition": condition, "episode": f"{group}{episode}", "step": step}
        | {"cosine": errors[group] if condition == "model" else 1.0, "game": group}
        for group, condition, episode, step in product(
            errors, ("model", "copy", "shuffled"), range(25), range(1, 6)
        )
    )
    health = {group: {"collapsed": False} for group in errors}
    write_json(tmp_path / "prm_stable-0/health.json", health)
    steps.assign(spread=1.0, changed_l2=1.0).to_parquet(tmp_path / "prm_stable-0/steps.parquet")
    found = OpenLoop(tmp_path, ["prm_stable"], [0])
    claim = judge_claims(found).judged[2]
    assert (claim.id, claim.kind, claim.verdict) == ("prm.generalises", "paper", "inconclusive")
    assert claim.high < 0
    found.write_results(tmp_path / "results.parquet")
    assert pd.read_parquet(tmp_path / "results.parquet").constant_latents.tolist() == [False] * 50
