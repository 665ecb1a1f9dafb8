"""Two real processes on loopback, against one."""

import sys

import pytest
import torch
from helpers import ROOT, command
from safetensors.torch import load_file

SCRIPT = ROOT / "tests/training/shared_stage.py"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sharing")
    for processes in (1, 2):
        (folder / "params.yaml").write_text(f"processes: {processes}")
        command(
            sys.executable, SCRIPT, processes, cwd=folder, env={"PYTHONPATH": str(ROOT / "tests")}
        )
    return folder


@pytest.mark.parametrize(
    "name", ["contrast_and_zero", "variance", "acwm", "cjepa", "actions", "videosaur", "savi"]
)
def test_the_gradients_are_the_same_for_less_work_each(folder, name):
    one, two = (load_file(folder / processes / name) for processes in "12")
    assert two.pop("rows") < 0.8 * one.pop("rows")
    largest = max(gradient.abs().max().item() for gradient in one.values())
    assert largest > 0
    torch.testing.assert_close(two, one, rtol=1e-3, atol=1e-5 * largest)
