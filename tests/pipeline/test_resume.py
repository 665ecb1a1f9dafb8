"""A stage that is interrupted, or that meets a fault, in a real process."""

import json
import shutil
import sys

import numpy as np
import pytest
from helpers import ROOT, command, store_of

import worldloom
from worldloom.data.store.manifests import digest

ARM = {
    "encoder": "any",
    "mask": {"num_slots": 1},
    "train": {"steps": 12, "batch_size": 4, "lr": 0.01, "optimizer": "muon", "validations": 3},
    "predictor": {
        "history": 2, "future": 1, "frameskip": 1, "normalise": True, "residual": False,
        "transformer": {"layers": 1, "width": 16, "heads": 2, "mlp_dim": 16, "dropout": 0.1},
    },
}  # fmt: skip


def prepare(folder, processes=1, hidden=1, seed=0):
    (folder / "params.yaml").write_text(
        json.dumps({"processes": processes, "arm": ARM | {"mask": {"num_slots": hidden}}})
    )
    videos = np.random.default_rng(seed).standard_normal((40, 6, 3, 4), np.float32)
    store_of(folder / "given", "slots", {"train": videos[:36], "validation": videos[36:]})
    if not (folder / "stage.py").exists():
        shutil.copy(ROOT / "tests/pipeline/fragile_stage.py", folder / "stage.py")
    return folder


def stage(folder, fault=None):
    done = command(
        sys.executable,
        "stage.py",
        cwd=folder,
        check=not fault,
        env={"FAULT": fault} if fault else {},
    )
    assert bool(done.returncode) == bool(fault), done.stdout
    return done.stdout


def results(folder):
    return [digest(folder / name) for name in ("slots", "model", "curves/plots")]


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    folder = prepare(tmp_path_factory.mktemp("unbroken"))
    stage(folder)
    return folder


def test_it_resumes_after_a_kill_and_after_ctrl_c(tmp_path, unbroken):
    stage(prepare(tmp_path), "SIGKILL train20")
    second = stage(tmp_path, "SIGINT step7")
    assert "extracted train15" not in second
    assert "extracted train16" in second
    assert "Traceback" not in second
    assert "resuming after step 6 of 12" in stage(tmp_path)
    assert results(tmp_path) == results(unbroken)
    assert not [path for path in tmp_path.glob("data/.progress/*") if path.is_dir()]


def test_other_params_inputs_or_code_start_afresh(tmp_path):
    stage(prepare(tmp_path), "SIGKILL step3")
    prepare(tmp_path, hidden=2)
    assert "resuming" not in stage(tmp_path, "SIGKILL step3")
    prepare(tmp_path, hidden=2, seed=1)
    assert "resuming" not in stage(tmp_path, "SIGKILL step3")
    with (tmp_path / "stage.py").open("a") as script:
        script.write("# a comment\n")
    assert "resuming" in stage(tmp_path, "SIGKILL step5")
    with (tmp_path / "stage.py").open("a") as script:
        script.write("EDITED = True\n")
    assert "resuming" not in stage(tmp_path, "SIGKILL step3")
    assert len(list(tmp_path.glob("data/.progress/*/curves/*"))) == 1


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[-1] ^= 1
    path.write_bytes(content)


def test_a_full_disk_or_a_damaged_snapshot_is_named_and_spares_earlier_results(tmp_path, unbroken):
    shutil.copytree(unbroken, tmp_path, dirs_exist_ok=True)
    output = stage(tmp_path, "full step6")
    assert output.splitlines()[-1].startswith("error: ")
    assert "File too large" in output
    (snapshot,) = tmp_path.glob("data/.progress/*/curves/*/step-5/optimiser.safetensors")
    flip_a_bit(snapshot)
    output = stage(tmp_path, "none nowhere")
    assert "optimiser.safetensors: damaged" in output.splitlines()[-1]
    assert results(tmp_path)[:2] == results(unbroken)[:2]
    stage(tmp_path)
    assert results(tmp_path) == results(unbroken)


def test_a_damaged_checkpoint_is_refused(tmp_path, unbroken):
    flip_a_bit(shutil.copytree(unbroken / "model", tmp_path / "model") / "model.safetensors")
    with pytest.raises(worldloom.WorldloomError, match=r"model\.safetensors: damaged"):
        worldloom.load_model(tmp_path / "model")


def test_a_dead_worker_is_named_and_two_processes_resume(tmp_path, unbroken):
    output = stage(prepare(tmp_path, processes=2), "SIGKILL step5")
    assert output.splitlines()[-1].startswith("error: worker 1 of 2 was killed by signal 9")
    assert output.count("extracted") == 40
    assert not (tmp_path / "model").exists()
    assert "resuming after step" in stage(tmp_path)
    assert results(tmp_path)[0] == results(unbroken)[0]
    assert worldloom.load_model(tmp_path / "model").config.history == 2
