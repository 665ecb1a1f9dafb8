"""How `worldloom compare` finds its two runs, through real DVC commands on a made-up graph."""

import json
import shutil

import pytest
from helpers import ROOT, command
from projects import plain_dvc as dvc
from projects import set_params

GRAPH = """
stages:
  reason_params:
    cmd: mkdir -p data/reason && echo true > data/reason/params_checked.json
    deps: [stage.py, params.yaml]
    outs: [data/reason/params_checked.json]
  reason_decode:
    cmd: python stage.py decode
    params: [seed]
    deps: [stage.py, data/reason/params_checked.json]
    outs: [data/reason/decoded]
  reason_arm:
    foreach: ${reason.arms}
    do:
      cmd: python stage.py arm ${key}
      params: [mask, "reason.arms.${key}"]
      deps: [stage.py, data/reason/decoded/episodes]
      outs: ["data/reason/arms/${key}.json"]
  reason_report:
    cmd: python stage.py evaluate
    params: [reason.arms]
    deps: [stage.py, data/reason/arms, data/reason/decoded/questions]
    outs: [reports/reason/results.parquet, reports/reason/claims.json]
"""
PARAMS = {
    "seed": 0,
    "unread": 0,
    "mask": {"num_slots": 1},
    "reason": {"arms": {"cjepa": {}, "oc_jepa": {"masked": 0}}},
}


def commit(project):
    for words in ("add --all", "commit --message saved"):
        command("git", *words.split(), cwd=project)


@pytest.fixture
def project(tmp_path):
    project = tmp_path / "project"
    command("worldloom", "init", project)
    (project / "dvc.yaml").write_text(GRAPH)
    (project / "params.yaml").write_text(json.dumps(PARAMS))
    shutil.copy(ROOT / "tests/pipeline/made_up_stage.py", project / "stage.py")
    shutil.copy(ROOT / "tests/made_up.py", project)
    with (project / ".gitignore").open("a") as ignored:
        ignored.write("__pycache__\n")
    commit(project)
    return project


def ablate(project, name, *settings):
    overrides = (word for setting in settings for word in ("-S", setting))
    dvc(project, "exp", "run", "reason_report", "--name", name, *overrides)


def compare(project, *words, check=True):
    outside = {"DVC_SITE_CACHE_DIR": str(project.parent / "dvc-site")}
    return command("worldloom", "compare", *words, cwd=project, check=check, env=outside)


def lead(project, *names):
    """What changed, and the lead score in A and in B."""
    found = json.loads(compare(project, *names, "--json").stdout)
    row = found["recipes"]["reason"]["lead"]
    return [*found["params"], *found["files"]], round(row["a"], 6), round(row["b"], 6)


def refusal(project, *names):
    done = compare(project, *names, check=False)
    assert done.returncode
    assert done.stdout.startswith("error: ")
    return done.stdout


def edit_code(project, gain):
    code = (ROOT / "tests/pipeline/made_up_stage.py").read_text()
    (project / "stage.py").write_text(code.replace("GAIN = 0", f"GAIN = {gain}"))


def test_ablations_in_a_row_with_no_commit(project):
    assert "no experiment" in refusal(project)
    dvc(project, "repro", "reason_report")
    ablate(project, "two", "mask.num_slots=2")
    text = compare(project).stdout
    assert text.startswith("Changed mask.num_slots: 1 -> 2\nThe change helped: cjepa's counterf")
    assert "future_error" in text
    assert "Unchanged: oc_jepa." in text

    ablate(project, "four", "mask.num_slots=4")
    assert lead(project) == (["mask.num_slots"], 0.25, 0.45)
    assert lead(project, "two") == (["mask.num_slots"], 0.15, 0.25)
    assert lead(project, "HEAD", "four") == (["mask.num_slots"], 0.15, 0.45)
    assert lead(project, "workspace", "two") == (["mask.num_slots"], 0.45, 0.25)

    command("git", "reset", "--hard", cwd=project)
    ablate(project, "three", "mask.num_slots=3")
    assert lead(project) == (["mask.num_slots"], 0.15, 0.35)
    assert "typo" in refusal(project, "HEAD", "typo")


def test_uncommitted_params_and_code_and_the_leftovers_of_a_removed_arm(project):
    edit_code(project, 1)
    set_params(project, {"reason": {"arms": {"removed": {}}}})
    dvc(project, "repro", "reason_report")
    (project / "params.yaml").write_text(json.dumps(PARAMS | {"mask": {"num_slots": 3}}))
    dvc(project, "repro", "reason_report")
    set_params(project, {"unread": 1})
    ablate(project, "five", "mask.num_slots=5", "+reason.arms.added.masked=1")
    expected = (["mask.num_slots", "reason.arms.added"], 0.45, 0.65)
    assert lead(project) == expected
    assert lead(project, "HEAD", "five") == expected


def test_queued_experiments_share_their_baseline(project):
    set_params(project, {"mask": {"num_slots": 2}})
    dvc(project, "repro", "reason_report")
    dvc(project, "exp", "run", "--queue", "--name", "q", "-S", "mask.num_slots=3,4")
    dvc(project, "exp", "run", "--run-all")
    assert lead(project, "q-1") == (["mask.num_slots"], 0.25, 0.35)
    assert lead(project, "q-2") == (["mask.num_slots"], 0.25, 0.45)


def test_a_baseline_of_other_code_or_data_is_not_taken_in_silence(project):
    dvc(project, "repro", "reason_report")
    edit_code(project, 1)
    ablate(project, "two", "mask.num_slots=2")
    assert "never built for the params that two started from" in refusal(project)
    assert lead(project, "HEAD", "two") == (["mask.num_slots", "stage.py"], 0.15, 0.35)
    set_params(project, {"mask": {"num_slots": 1}})
    dvc(project, "repro", "reason_report")
    assert lead(project) == (["mask.num_slots"], 0.25, 0.35)
    ablate(project, "reseeded", "seed=1", "mask.num_slots=2")
    assert "tested on different items" in refusal(project)


def test_commits_an_edit_by_hand_and_an_experiment_that_stops_short(project):
    dvc(project, "repro", "reason_report")
    commit(project)
    edit_code(project, 2)
    ablate(project, "edited")
    assert lead(project) == (["stage.py"], 0.15, 0.35)
    commit(project)
    assert lead(project, "HEAD~1", "HEAD") == (["stage.py"], 0.15, 0.35)
    dvc(project, "exp", "run", "reason_arm", "--name", "short", "-S", "mask.num_slots=2")
    assert "never built for short" in refusal(project)
