"""`make gpu-test` itself, and every model on a device that is simulated."""

import json
import math
import sys
import time
from functools import partial

import gpu_test
import numpy as np
import pytest
import torch
import torch.nn.functional as F
from device_cases import TRAININGS, cases
from device_results import Difference, differences, relative_error
from helpers import CPU, ROOT, command

from worldloom.pipeline.systems import every_model
from worldloom.predictors.actions import EgocentricView
from worldloom.recipes.checking.measuring import Measured
from worldloom.training import kernels, optimisers
from worldloom.training.hardware import Hardware


def test_no_model_does_what_cuda_or_mps_would_refuse(tmp_path):
    script = ROOT / "tests/training/simulated_gpu.py"
    env = {"PYTHONPATH": f"{ROOT}/src:{ROOT}/benchmarks", "HF_HUB_OFFLINE": "1"}
    command(sys.executable, script, cwd=tmp_path, env=env)
    results = json.loads((tmp_path / "results.json").read_text())
    assert results.pop("planted faults") == [
        "MPS has no aten::_linalg_eigh",
        "float64",
        "the CPU's generator",
        "two devices in aten::add.Tensor",
        "uneven adaptive pooling",
    ]
    assert {*TRAININGS, "encoders/poses", "encoders/sam2"} <= results.keys()
    assert {name: found for name, found in results.items() if found} == {}


def test_every_built_in_model_has_a_case():
    """But for the wrappers of a user's classes, the RSSMs' holder, and slots from annotations."""
    built = {type(part) for case in cases().values() for part in case.make().modules()}
    missing = {model.__name__ for model in every_model() if model not in built}
    assert {name for name in missing if not name.startswith("Own")} == {
        "RssmPerGame", "AnnotatedSlots",
    }  # fmt: skip


def test_the_view_from_the_agent_by_hand():
    """One agent is about to move along y, and one stays still."""
    actions = torch.tensor([[[1.0, 1, -1, 2]], [[0, 0, 0, 0]]])
    proprio = torch.tensor([[[5.0, 5, 0, 2]]] * 2)
    slots = torch.tensor([[[[0.25, 0, 1, 0, 7]]]] * 2)
    view = EgocentricView(proprio[:, 0, :2], actions[:, 0], arena=10)
    seen = view.enter(slots, proprio, actions)
    assert seen[0].flatten(1).tolist() == [[0, -0.25, 0, -1, 7], [0.25, 0, 1, 0, 7]]
    assert seen[1].flatten(1).tolist() == [[0, 0, 2, 0], [0, 0, 0, 2]]
    assert seen[2][0, 0].tolist() == [1, -1, 2, 1]
    torch.testing.assert_close(view.leave(*seen[:2]), (slots, proprio))


def test_relative_errors_by_hand():
    large, small = np.array([3.0, 4]), np.array([0.05])
    assert relative_error([large, 2 * small], [large, small]) == pytest.approx(1)
    assert relative_error([large, 2 * small], [large, small], 0.1) == pytest.approx(0.1, rel=1e-3)
    assert relative_error(np.array([1, 2, 3, 9]), np.arange(1, 5)) == 0.25
    assert relative_error(large * np.nan, large) == relative_error(small, large) == math.inf


def test_bf16_is_told_from_fp32_and_passes():
    found = differences("reason/cjepa", Hardware(device="cpu", precision="bf16"))
    assert found["fp32"].error < 1e-4 < found["bf16"].error
    assert gpu_test.verdict(found) == (True, "ok: loss, gradients, update, validation, rollout")


def test_a_kernel_that_is_a_little_wrong_is_a_mismatch(monkeypatch):
    """Only the routes that a GPU takes call torch's attention on so few tokens."""
    fused = F.scaled_dot_product_attention
    monkeypatch.setattr(F, fused.__name__, lambda query, *more: fused(1.05 * query, *more))
    monkeypatch.setattr("device_results.outputs", lambda *_: {})  # a plan would differ still more
    found = differences("plan/cjepa", CPU)
    assert gpu_test.verdict(found) == (False, "MISMATCH in gradients, in fp32")


def test_an_optimiser_that_goes_wrong_is_a_mismatch(monkeypatch):
    right = optimisers.orthogonalised
    monkeypatch.setattr(
        optimisers, "orthogonalised", lambda x: right(x) * (1 if kernels.ENABLED else 2)
    )
    found = differences("cdlam/cdlam, bridge", CPU)
    assert gpu_test.verdict(found) == (False, "MISMATCH in update, in fp32")


class InThisProcess:
    """In place of a worker, whose own failures are tested with `worldloom check`."""

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def __init__(self, preloaded=()):
        pass

    def call(self, work, seconds):
        work = work.args[0] if isinstance(work, partial) else work
        if isinstance(work, Exception):
            raise work
        return work


def test_it_goes_on_after_failures_and_counts_them(monkeypatch, capsys):
    monkeypatch.setattr(gpu_test, "Worker", InThisProcess)
    later = time.monotonic() + 1000
    crash, memory = gpu_test.CrashError("SIGSEGV"), gpu_test.OutOfMemoryError()
    good, bad = ({"fp32": Difference(["loss"], error, "loss")} for error in (0, math.nan))
    assert gpu_test.compare({"a": crash, "b": memory, "c": bad, "d": good}, "fp32", later) == 3
    steps = [("e", 8, memory), ("f", 8, crash), ("g", 8, Measured(2000, 3e9, 0.25))]
    assert gpu_test.time_steps(steps, False, later) == (1, 1)
    assert gpu_test.compare({"h": good}, "fp32", deadline=0) == 1
    assert gpu_test.time_steps(steps[2:], False, deadline=0) == (0, 0)
    rows = [" ".join(row.split()) for row in capsys.readouterr().out.splitlines() if row[1] == " "]
    assert rows == [
        "a FAILED: SIGSEGV", "b FAILED: out of memory", "c nan MISMATCH in loss, in fp32",
        "d 0.0e+00 ok: loss", "e 8 not timed: out of memory", "f 8 FAILED: SIGSEGV",
        "g 2 k 8 3 GB 0.25", "h FAILED: out of time", "g 8 not timed: out of time",
    ]  # fmt: skip


def test_without_a_gpu_it_says_so(monkeypatch, capsys):
    for gpu in (torch.cuda, torch.mps):
        monkeypatch.setattr(gpu, "is_available", lambda: False)
    monkeypatch.setattr(sys, "argv", ["gpu_test.py"])
    gpu_test.main()
    assert capsys.readouterr().out.startswith("No GPU: ")
