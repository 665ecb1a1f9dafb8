"""Choosing a device, on machines that are described to it by patching torch's queries."""

import os

import pytest
import torch

from worldloom.pipeline import processes, resume
from worldloom.pipeline.errors import WorldloomError
from worldloom.training import hardware
from worldloom.training.hardware import Hardware, device_named, has_kernels
from worldloom.training.sampling import worker_count

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def machine(monkeypatch):
    def describe(card=None, driver_works=True, mps=False):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(card) and driver_works)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: int(bool(card)))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: card)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda: "A card")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: CUDA_13)
        monkeypatch.setattr(torch.cuda, "is_bf16_supported", lambda **_: card >= (8, 0))
        monkeypatch.setattr(torch.mps, "is_available", lambda: mps)

    hardware._warn_once.cache_clear()
    return describe


def as_worker(monkeypatch, rank):
    for name, value in {processes.WORKER: 2, "WORLD_SIZE": 2, "RANK": rank}.items():
        monkeypatch.setenv(name, str(value))


@pytest.mark.parametrize(
    ("card", "built", "runs"),
    [
        ((7, 0), CUDA_13, False),
        ((7, 5), CUDA_13, True),
        ((8, 9), CUDA_13, True),
        ((12, 1), CUDA_13, True),
        ((12, 0), ["sm_80", "sm_90a"], False),
        ((12, 0), ["sm_80", "compute_90"], True),
        ((9, 4), ["gfx90a", "gfx942"], True),
    ],
)
def test_which_cards_a_build_has_kernels_for(card, built, runs):
    assert has_kernels(card, built) == runs


@pytest.mark.parametrize(
    ("gpu", "line"),
    [
        ({"card": (8, 6)}, "cuda (A card), bf16"),
        ({"card": (7, 5)}, "cuda (A card), fp16"),
        ({"mps": True}, "mps (Apple silicon), fp32"),
    ],
)
def test_a_stage_names_its_device_once(machine, monkeypatch, capsys, tmp_path, gpu, line):
    machine(**gpu)
    Hardware().torch_device()
    assert not capsys.readouterr().err  # outside a stage
    monkeypatch.setenv(resume.FOLDER, str(tmp_path))
    Hardware().resolved_precision()
    Hardware(device="cpu").autocast()
    assert capsys.readouterr().err == f"device: {line}\n"


@pytest.mark.parametrize(
    ("gpu", "cause"),
    [
        ({"card": (8, 6), "driver_works": False}, "Update the driver"),
        ({"card": (6, 1)}, "compute capability 6.1, and torch is built for sm_75"),
    ],
)
def test_a_gpu_that_cannot_work_is_passed_over_or_refused(machine, capsys, gpu, cause):
    machine(**gpu)
    assert Hardware().torch_device().type == device_named("auto").type == "cpu"
    (warning,) = capsys.readouterr().err.splitlines()
    assert warning.startswith("warning: the GPU is not used")
    assert cause in warning
    with pytest.raises(WorldloomError, match=f"^hardware.device is cuda, but .*{cause}"):
        Hardware(device="cuda").require_present()
    with pytest.raises(WorldloomError, match=f"^--device is cuda, but .*{cause}"):
        device_named("CUDA")


def test_with_no_gpu_there_is_no_warning(machine, capsys):
    machine()
    assert Hardware().torch_device().type == "cpu"
    assert not capsys.readouterr().err
    for name in ("mps", "tpu"):
        with pytest.raises(WorldloomError, match=f"--device is {name}, but torch finds no such"):
            device_named(name)


def test_several_processes_keep_off_mps(machine, monkeypatch, capsys, tmp_path):
    machine(mps=True)
    with pytest.raises(WorldloomError, match="Set processes to 1"):
        Hardware(device="mps").require_present(2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 1)
    for rank in (1, 0):  # only the first says anything
        as_worker(monkeypatch, rank)
        hardware._warn_once.cache_clear()
        monkeypatch.setenv(resume.FOLDER, str(tmp_path / str(rank)))
        assert Hardware(precision="fp32").torch_device().type == "cpu"
    warning, device = capsys.readouterr().err.splitlines()
    assert "Set processes to 1" in warning
    assert device == "device: cpu (1 core), fp32, in each of 2 processes"


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux allots cores")
def test_workers_and_threads_keep_to_the_cores_allotted(machine, monkeypatch):
    machine(card=(8, 6))
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {5})
    assert worker_count(True, Hardware()) == 1  # and not 8
    threads = [64]
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads[-1])
    monkeypatch.setattr(torch, "set_num_threads", threads.append)
    hardware._keep_to_own_cores.cache_clear()
    assert Hardware(device="cpu", precision="fp32").described() == "cpu (1 core), fp32"
