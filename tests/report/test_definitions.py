"""Every score has a definition of its test, and the settings follow what was really tested."""

import zipfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT

from worldloom.data.store.folders import write_json
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.evaluation.comparison.pairs import DEFINITIONS, RECIPES
from worldloom.evaluation.latent_actions import audit
from worldloom.evaluation.open_loop import pixel_scores
from worldloom.evaluation.settings import differing, settings_of
from worldloom.pipeline.params import read_yaml, value_at
from worldloom.prm.config import OpenLoopConfig
from worldloom.recipes.cdlam import definitions as cdlam
from worldloom.recipes.cdlam.latent_parts import AUDIT_ROWS, MEASURES
from worldloom.recipes.papers import read_papers
from worldloom.recipes.plan import results as plan
from worldloom.recipes.plan.paths import TASK
from worldloom.recipes.prm import results as prm
from worldloom.recipes.prm.results import OpenLoop
from worldloom.recipes.reason import results as reason
from worldloom.recipes.reason.paths import EPISODES, WORLD
from worldloom.recipes.reason.results import COUNTS, PREDICTION


@pytest.fixture(autouse=True)
def in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("recipe", DEFINITIONS)
def test_every_score_has_a_definition_of_its_test(recipe):
    """The graph's tests check the same of the results that it writes."""
    papers = read_papers()
    tables = [t for s in papers.studies.values() if s.recipe == recipe for t in s.tables]
    with zipfile.ZipFile(ROOT / "tests/release/2fde451/results.zip") as packed:
        released = pd.read_parquet(packed.extract(f"reports/{recipe}/results.parquet"))
    frames = np.zeros((1, 2, 16, 16, 3), np.uint8)
    columns = {
        "reason": [*PREDICTION, *COUNTS],
        "cdlam": [*audit.RESPONSES, *AUDIT_ROWS, *MEASURES],
        "prm": [f"model_{score}" for score in pixel_scores(frames[:, 1:], frames)],
    }.get(recipe, [])
    columns += [*released, *RECIPES[recipe].leads, *RECIPES[recipe].others]
    columns += [column for table in tables for column in table.columns]
    scores = DEFINITIONS[recipe].scores(pd.DataFrame(columns=[*columns, "own_new_score"]))
    assert DEFINITIONS[recipe].undefined(scores) == ["own_new_score"]


def test_a_setting_with_the_name_of_a_param_is_one():
    params = read_yaml(ROOT / "params.yaml")
    params["plan"] |= {"proprio": [], "success": dict.fromkeys(["tolerance", "values", "key"])}
    keys = [name for own in DEFINITIONS.values() for name in own.settings if " " not in name]
    for key in (key for key in keys if "." in key):
        value_at(params, key)
    assert reason.FRAMES in keys


def test_a_score_without_a_definition_is_held_to_every_setting():
    used = {plan.BUDGET: 50, plan.AHEAD: 25}
    assert plan.DEFINITIONS.of("new_score", used) == used


def changed(first, second):
    return differing({"A": first, "B": second})


def played(path, train=0, test=0, group="known", game="ALE/Pong-v5"):
    with write_sequences(path, "episodes") as writer:
        writer.details["size"] = [2, 2]
        for split, level in (("train", train), ("test", test)):
            frames = np.zeros((70, 2, 2, 3), np.uint8)
            frames[-1, 0, 0, 0] = level
            record = {"name": split, "split": split, "game": game, "group": group}
            writer.add(record, frames=frames, actions=np.zeros(70, int))
    return SequenceStore(path, "episodes")


def test_of_the_data_only_the_test_episodes_define_a_test(tmp_path):
    def used(name, steps=32, **play):
        config = OpenLoopConfig(steps=steps, starts=2)
        store, goals = played(tmp_path / name, **play), SimpleNamespace(records=[])
        return prm.settings_used(store, goals, config, ["prm"], [0])["prm"]

    usual = used("usual")
    assert changed(usual, used("more training", train=1)) == {}
    assert list(changed(usual, used("one pixel", test=1))) == [prm.PLAY]
    assert changed(usual, used("shorter", steps=8)) == {"prm.eval.steps": {"A": 32, "B": 8}}
    assert list(changed(usual, used("moved", group="unseen"))) == list(prm.GAMES)


def test_results_that_are_written_in_parts_keep_their_settings(tmp_path):
    write_json(tmp_path / "prm-0/health.json", {"known": {"collapsed": False}})
    row = {"group": "known", "spread": 1.0, "condition": "model", "step": 1, "mse": 1.0}
    rows = [row | {"episode": game, "game": game} for game in ("one", "two")]
    pd.DataFrame(rows).to_parquet(tmp_path / "prm-0/steps.parquet")
    trials = [{"episode": "one", "game": "one"} | dict.fromkeys(prm.SUCCESSES, 1.0)]
    pd.DataFrame(trials).to_parquet(tmp_path / "prm-0/steering.parquet")
    used = {"prm": {prm.STEPS: 1, prm.LATENTS: "its own"}}
    OpenLoop(tmp_path, ["prm"], [0]).write_results(
        tmp_path / "results.parquet", lambda first: prm.DEFINITIONS.attrs(first, used, True)
    )
    results = pd.read_parquet(tmp_path / "results.parquet")
    assert settings_of(results, "prm", "model_mse") == used["prm"]
    assert settings_of(results, "prm", "spread") == {prm.STEPS: 1}


def planned(budget=5, ahead=3, goal=1.0, **task):
    """The settings of random actions, and of arms on a plain encoder and on a variant's."""
    usual = {"task": "pusht", "options": {}, "success": None, "proprio": []}
    write_json(TASK, usual | {"variants": {"messy": {"cluttered": True}}} | task)
    encoders = {"plain": {}, "messy": {"variant": "messy"}}
    write_json(TASK.parents[2] / "params.yaml", {"plan": {"encoders": encoders}})
    goals = pd.DataFrame([{
        "episode": "e", "frame": 2, "start": np.zeros(2), "goal": np.full(2, goal),
        "start_step": 2, "actions": [np.zeros(2)] * (2 + ahead),
    }])  # fmt: skip
    trials = pd.DataFrame({"arm": ["random", *encoders], "actions": [[np.zeros(2)] * budget] * 3})
    return plan.settings_used(trials, goals, {name: name for name in encoders})


def test_the_test_of_a_plan_is_read_from_its_trials_and_its_task():
    def car(tolerance=0.1, **more):
        return planned(task="MountainCar-v0", success={"tolerance": tolerance}, **more)["plain"]

    usual = car()
    assert changed(usual, car(budget=9)) == {"plan.budget": {"A": 5, "B": 9}}
    assert changed(usual, car(0.5)) == {"plan.success.tolerance": {"A": 0.1, "B": 0.5}}
    assert changed(usual, car(ahead=1))["plan.goals.steps_ahead"] == {"A": 3, "B": 1}
    assert list(changed(usual, car(goal=0.5))) == [plan.GOALS]
    assert list(changed(usual, car(options={"gravity": 0}))) == ["plan.options"]
    write_json(plan.FINGERPRINTS / "own_task", "1a2b tolerance.txt")
    assert list(changed(usual, car())) == [plan.CODE]


def test_a_variant_is_another_test_than_the_plain_task_but_not_for_random_actions():
    used = planned()
    assert list(changed(used["plain"], used["messy"])) == [plan.VARIANT]
    assert changed(used["random"], used["messy"]) == {}


def test_only_a_papers_data_or_its_stand_in_may_be_set_beside_the_paper(tmp_path):
    assert plan.is_paper_data(planned()["plain"])
    assert not plan.is_paper_data(planned()["messy"])
    assert not plan.is_paper_data(planned(task="my_task:Task")["plain"])
    assert prm.is_paper_data(played(tmp_path / "atari"))
    assert not prm.is_paper_data(played(tmp_path / "other", game="MiniGrid-Empty-5x5-v0"))
    built_in = {"human": "data/cdlam/world/human", "robot": "data/cdlam/world/robot"}
    assert cdlam.is_paper_data(built_in)
    assert not cdlam.is_paper_data(built_in | {"robot": "/sets/droid"})
    for name, size, is_clevrer in (
        ("video_validation/video_10000", [320, 480], True),
        ("video_00001", [112, 112], False),
        ("kitchen", [320, 480], False),
    ):
        with write_sequences(EPISODES, "episodes") as writer:
            writer.add({"name": name, "native_size": size}, frames=np.zeros((1, 1)))
        assert reason.is_paper_data("/sets/videos") == is_clevrer
        assert reason.is_paper_data(str(WORLD))
