"""A researcher's own predictor and encoder in an `init` project. The tests run in order."""

import json
import re
import shutil
import sys

import pytest
from helpers import ROOT, command
from projects import add_examples, dvc, installed_wheel, ran, read, set_params

from worldloom.pipeline.params import read_yaml

RERUN = {f"reason_{stage}@mine-0" for stage in ("train", "vqa")}
ENDS = {"reason_eval", "reason_report"}


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """An installation of its own, since a test upgrades it."""
    shared = installed_wheel(tmp_path_factory.getbasetemp() / "wheel")["PYTHONPATH"]
    folder = tmp_path_factory.mktemp("installed") / "site-packages"
    shutil.copytree(f"{shared}/worldloom", folder / "worldloom")
    return folder


@pytest.fixture(scope="module")
def run(wheel):
    return lambda project, *words, **options: dvc(
        project, *words, env={"PYTHONPATH": str(wheel)}, **options
    )


def documented_params():
    text = (ROOT / "docs/plugins.md").read_text()
    return re.search(r"```yaml\n(.*?)```", text, re.S)[1]


@pytest.fixture(scope="module")
def built(tmp_path_factory, wheel, run):
    project = tmp_path_factory.mktemp("own") / "project"
    command("worldloom", "init", project, "--preset", "toy", env={"PYTHONPATH": str(wheel)})
    add_examples(project, "my_predictor", "my_encoder")
    (project.parent / "documented.yaml").write_text(documented_params())
    mine = read_yaml(project.parent / "documented.yaml")["reason"]["arms"]["mine"]
    set_params(project, {"reason": {"encoders": None, "arms": None}})
    encoders = {"discs": {"system": "my_encoder:MyEncoder", "options": {"num_slots": 7}}}
    arms = {"cjepa": {}, "mine": mine}
    set_params(project, {"reason": {"encoder": "discs", "encoders": encoders, "arms": arms}})
    run(project, "repro", "reason_report")
    for words in ("add --all", "commit --message built"):
        command("git", *words.split(), cwd=project)
    return project


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def test_the_report_has_its_row_and_its_claims(built):
    reports = built / "reports/reason"
    assert "my_predictor:MyPredictor" in (reports / "index.html").read_text()
    claims = {claim["id"]: claim for claim in read(reports / "claims.json")}
    assert claims["reason.mine.beats_copy"]["kind"] == "floor"
    assert claims["reason.mine.beats_cjepa"]["metric"] == "error in pixels"
    metrics = read(reports / "metrics.json")
    assert metrics["arms"]["mine"]["future_error"] != metrics["future_error"]
    assert metrics["fg_ari"] > 0.3


def test_the_python_example_in_the_docs(built):
    example = re.findall(r"```python\n(.*?)```", (ROOT / "docs/plugins.md").read_text(), re.S)[-1]
    assert "inconclusive" in command(sys.executable, "-c", example, cwd=built).stdout


def test_an_experiment_in_a_copy_runs_the_edited_file_and_compare_names_it(built, run):
    edit(built / "my_predictor.py", "own.mean(1,", "own.amax(1,")
    assert ran(run(built, "exp", "run", "reason_report", "--temp")) >= RERUN
    outside = {"DVC_SITE_CACHE_DIR": str(built.parent / "dvc-site")}
    found = json.loads(command("worldloom", "compare", "--json", cwd=built, env=outside).stdout)
    assert found["files"] == ["my_predictor.py"]
    assert {row["arm"] for row in found["recipes"]["reason"]["rows"]} == {"mine"}
    command("git", "checkout", "my_predictor.py", cwd=built)


def test_editing_the_file_reruns_that_arm_alone_and_a_comment_nothing(built, run):
    edit(built / "my_predictor.py", "nn.GELU()", "nn.ReLU()")
    edit(built / "my_encoder.py", "import numpy", "# Arrays.\nimport numpy")
    assert ran(run(built, "repro", "reason_report")) == {"reason_params", *RERUN, *ENDS}


def test_an_upgrade_reruns_what_changed(built, wheel, run):
    edit(wheel / "worldloom/recipes/reason/report.py", '"Prediction"', '"Forecasts"')
    edit(wheel / "worldloom/training/loop.py", "The one training loop", "The loop")
    assert ran(run(built, "repro", "reason_report")) == {"reason_report"}
    assert "Forecasts" in (built / "reports/reason/index.html").read_text()


def test_a_broken_protocol_stops_the_run_in_the_params_stage(built, run):
    edit(built / "my_predictor.py", "def forward", "def predict")
    done = run(built, "repro", "reason_report", check=False)
    assert ran(done) == {"reason_params"}
    assert "MyPredictor has no method forward. A predictor is a torch module" in done.stdout
    assert "Traceback" not in done.stdout
