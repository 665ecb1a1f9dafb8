"""An output always matches the params, code and data that dvc.lock records for it."""

import re
import shutil
import sys
from copy import deepcopy
from functools import reduce
from importlib import import_module, invalidate_caches
from pathlib import Path

import pytest
from dvc.dependency import ParamsDependency
from dvc.stage.cache import _get_cache_hash
from dvc.stage.serialize import to_single_stage_lockfile
from helpers import command
from projects import dvc, ran, set_params
from release.graphs import stages_of

from worldloom.pipeline import imports, resume
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.fingerprints import TASK_KEYS, fingerprints, write_fingerprints
from worldloom.pipeline.params import PINNED, param, read_yaml, value_at
from worldloom.pipeline.project import write_project
from worldloom.pipeline.staleness import fingerprint_all, inputs_unchanged


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fresh") / "project"
    folder.mkdir()
    write_project(folder, "toy")
    return folder


@pytest.fixture
def project(fresh, tmp_path, monkeypatch):
    project = shutil.copytree(fresh, tmp_path / "project")
    monkeypatch.chdir(project)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield project
    for name in ("lab", "vendored"):
        sys.modules.pop(name, None)
    imports._roots.cache_clear()
    imports.forget()


def leaves(block, path=()):
    if isinstance(block, dict) and block:
        return [leaf for key, value in block.items() for leaf in leaves(value, (*path, key))]
    return [path]


def run_cache_key(stage, params):
    for dep in stage.deps:
        if isinstance(dep, ParamsDependency):
            dep.fill_values({key: value_at(params, key) for key in dep.params})
    return _get_cache_hash(to_single_stage_lockfile(stage), key=True)


def test_every_param_is_in_the_run_caches_key_of_a_stage_that_reads_it(fresh, monkeypatch):
    params = read_yaml(fresh / "params.yaml")
    stages = stages_of(fresh)
    readers = {
        name: [key for dep in stage.params for key in dep.params] for name, stage in stages.items()
    }
    # No result depends on the first. The other is empty here, and makes a stage for each entry.
    idle = ("processes",), ("reason", "published_slots")
    paths = [path for path in leaves(params) if path not in idle]
    monkeypatch.chdir(fresh)
    graph = read_yaml(fresh / "dvc.yaml")
    as_files = {n: p for n, p in fingerprints(graph, params).items() if n.startswith("params/")}
    assert sum(path[-1] == "size" for path in paths) >= 7
    for *parents, last in paths:
        key = ".".join([*parents, last])
        names = [
            n for n, keys in readers.items() if any(f"{key}.".startswith(f"{k}.") for k in keys)
        ]
        changed = deepcopy(params)
        reduce(dict.get, parents, changed)[last] = "another value"
        files = [name for name in as_files if f"params/{key}.".startswith(f"{name}.")]
        for name in files:  # DVC hashes these as any other dep
            assert fingerprints(graph, changed)[name].text() != as_files[name].text(), key
        if not (names or files):  # DVC cannot name a key that may be absent, as the task's may
            assert key.split(".")[:2] in [["plan", part] for part in TASK_KEYS], key
            assert "params.yaml" in [dep.def_path for dep in stages["plan_params"].deps]
        for stage in map(stages.get, names):
            assert run_cache_key(stage, changed) != run_cache_key(stage, params), key


def test_an_older_dvc_is_refused(project, monkeypatch):
    (project / "dvc").write_text("#!/bin/sh\necho 3.67.1\n")
    (project / "dvc").chmod(0o755)
    monkeypatch.setenv("PATH", str(project))
    with pytest.raises(WorldloomError, match=r"DVC 3\.67\.1 .* Install 3\.68"):
        fingerprint_all()


def fingerprinted():
    imports.forget()
    prints = fingerprints(read_yaml(Path("dvc.yaml")), read_yaml(Path("params.yaml")))
    used = "arms/(mine|cjepa|prm$)|reason_train|hardware|prm_d|cdlam_(masks|decode)|plan_trials"
    prints = {name: found for name, found in prints.items() if re.search(used, name)}
    write_fingerprints(prints)
    return {name: Path("data/code", name).read_text() for name in prints}


@pytest.fixture
def stage(project, monkeypatch):
    """`stage(name, work, *arguments)` calls `work` as DVC's stage of that name."""

    def stage(name, work, *arguments):
        resume.ROOT.mkdir(parents=True, exist_ok=True)
        imports.forget()
        with monkeypatch.context() as patch:
            patch.setenv("DVC_STAGE", name)
            patch.setenv(resume.FOLDER, str(resume.ROOT / "stage"))
            patch.setenv(PINNED, "params.yaml")
            patch.setattr(sys, "argv", ["script", *arguments])
            with inputs_unchanged(sys._getframe()):
                work()

    return stage


def test_a_stage_fails_if_a_param_of_its_own_changes_while_it_runs(project, stage):
    def setting(changes):
        return lambda: set_params(project, {"prm": changes})

    fingerprinted()
    stage("prm_decoder@prm-0", setting({"eval": {"steps": 5}}), "prm", "0")
    with pytest.raises(WorldloomError, match=r"^prm\.decoder in params\.yaml changed while"):
        stage("prm_decoder@prm-0", setting({"decoder": {"train": {"steps": 99}}}), "prm", "0")

    with pytest.raises(WorldloomError, match=r"^hardware \(param\) changed while"):
        stage(
            "reason_train@cjepa-0",
            lambda: set_params(project, {"hardware": {"cache_mb": 5}}),
            "cjepa",
            "0",
        )

    def edited_and_undone():
        setting({"decoder": {"channels": 7}})()
        assert param("prm.decoder.channels", int) == 32
        setting({"decoder": {"channels": 32}})()

    stage("prm_decoder@prm-0", edited_and_undone, "prm", "0")


def test_a_stage_fails_if_its_source_changes_while_it_runs(project, stage, tmp_path):
    (tmp_path / "videos").mkdir()
    set_params(project, {"cdlam": {"sources": {"robot": str(tmp_path / "videos")}}})
    fingerprinted()
    stage("cdlam_decode@human", (tmp_path / "videos/a.mp4").touch, "human")
    with pytest.raises(WorldloomError, match=r"videos/b\.mp4 changed while"):
        stage("cdlam_decode@robot", (tmp_path / "videos/b.mp4").touch, "robot")


def add_arm(project, code):
    (project / "lab.py").write_text(code)
    invalidate_caches()
    set_params(project, {"reason": {"arms": {"mine": {"system": "lab:Net"}}}})


def test_a_stage_fails_if_its_code_changes_after_the_run_began(project, stage):
    add_arm(project, "GAIN = 1")
    fingerprinted()

    def writing(code):
        return lambda: (project / "lab.py").write_text(code)

    stage("reason_train@mine-0", writing("GAIN = 1  # a comment"), "mine", "0")
    with pytest.raises(WorldloomError, match=r"^lab\.py changed while"):
        stage("reason_train@mine-0", writing("GAIN = 2"), "mine", "0")
    with pytest.raises(WorldloomError, match=r"^lab\.py changed after the stage `code`"):
        stage("reason_train@mine-0", pytest.fail, "mine", "0")
    stage("reason_train@cjepa-0", writing("GAIN = 3"), "cjepa", "0")


OPENS = """
import glob, importlib, os, sys
from pathlib import Path

import cv2

HERE = Path(__file__).parent

def work():
    sys.path.insert(0, str(HERE / "third_party"))
    importlib.import_module("vend" + "ored")
    (HERE / ("gain" + ".json")).read_text()
    glob.glob(str(HERE / "shards/*"))
    cv2.imread("map.png")
    with open("log.txt", "a") as log:
        log.write("called")
    Path("log.txt").read_text()
"""


def test_what_a_users_code_opens_is_in_its_fingerprint_before_dvc_records_it(project, stage):
    for name in ("third_party/vendored.py", "gain.json", "shards/0", "map.png", "unread.json"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("0")
    add_arm(project, OPENS)
    fingerprinted()
    stage("reason_train@mine-0", lambda: import_module("lab").work(), "mine", "0")
    recorded = Path("data/code/trainers/reason/arms/mine").read_text()
    before = fingerprinted()
    assert before["trainers/reason/arms/mine"] == recorded
    for name, counts in {
        "third_party/vendored.py": True,
        "gain.json": True,
        "shards/1": True,
        "map.png": True,
        "unread.json": False,
        "log.txt": False,
    }.items():
        (project / name).write_text("GAIN = 1")
        after = fingerprinted()
        changed = {name for name in before if before[name] != after[name]}
        assert changed == ({"trainers/reason/arms/mine"} if counts else set()), name
        before = after


@pytest.mark.parametrize(
    ("changes", "file", "reached"),
    [
        ({"cdlam": {"masks": {"sam": {"model": "sam"}}}}, "sam/model.bin", "cdlam_masks"),
        ({"prm": {"games": {"other": ["lab:Mine-v0"]}}}, "lab.py", "prm_data"),
        ({"plan": {"task": "lab:Room", "options": {"map": "a.xml"}}}, "a.xml", "plan_trials"),
    ],
)
def test_files_that_params_name_are_tracked(project, changes, file, reached):
    (project / file).parent.mkdir(exist_ok=True)
    (project / file).write_text("A = 1")
    invalidate_caches()
    set_params(project, changes)
    before = fingerprinted()
    (project / file).write_text("A = 22")
    after = fingerprinted()
    assert before[reached] != after[reached]
    assert before["reason_train"] == after["reason_train"]


PREDICTOR = """
from torch import nn

class Net(nn.Module):
    def __init__(self, slot_dim, history, future):
        super().__init__()
        self.future, self.gain = future, float(open("gain" + ".txt").read())

    def forward(self, history):
        return self.gain * history[:, -1:].expand(-1, self.future, -1, -1)
"""


def test_dvc_reruns_for_a_file_that_a_class_opens_and_only_then(project):
    add_arm(project, PREDICTOR)
    (project / "gain.txt").write_text("1")
    done = dvc(project, "repro", "reason_params")
    assert "WARNING" not in done.stdout
    assert "gain.txt" in (project / "data/code/models/reason/arms/mine").read_text()
    assert ran(dvc(project, "repro", "reason_params")) == set()
    (project / "gain.txt").write_text("2")
    assert ran(dvc(project, "repro", "reason_params")) == {"reason_params"}


def test_a_users_files_in_a_simulated_worlds_folder_are_not_deleted(project):
    def refused():
        done = dvc(project, "repro", "reason_data", check=False)
        return done.returncode and "error: data/reason/world holds 1 file(s)" in done.stdout

    assert read_yaml(project / "params.yaml")["reason"]["source"] == "built-in"
    mine = project / "data/reason/world/mine.mp4"
    mine.parent.mkdir(parents=True)
    mine.write_text("a video")
    assert refused()
    mine.unlink()
    set_params(project, {"reason": {"world": {"videos": {"train": 1, "validation": 1, "test": 1}}}})
    dvc(project, "repro", "reason_data")
    simulated = next(mine.parent.rglob("*.mp4"))
    shutil.copy(simulated, mine)
    assert refused()
    assert mine.read_bytes() == simulated.read_bytes()

    # What is only missing, or was put back by DVC, is no user's.
    mine.unlink()
    simulated.unlink()
    shutil.rmtree(resume.ROOT)
    command("worldloom", "stage", "fingerprints", env={"DVC_SITE_CACHE_DIR": "../dvc-site"})
