import re

import pytest
from helpers import CPU, command, numbered_video
from projects import set_params

from worldloom.cli.checking import projection
from worldloom.cli.checking.measuring import Measured, measure_training
from worldloom.pipeline.params import read_yaml
from worldloom.pipeline.presets import preset_names, write_preset
from worldloom.recipes.workloads import RECIPES, workload_of


def params_of(folder, preset, **changes):
    write_preset(folder / "params.yaml", preset)
    set_params(folder, changes)
    return read_yaml(folder / "params.yaml")


def test_it_steps_each_model_and_names_the_one_that_will_not_fit(tmp_path):
    huge = {"predictor": {"transformer": {"layers": 64, "width": 32768, "mlp_dim": 32768}}}
    wide = {"train": {"batch_size": 10**9}}
    params_of(tmp_path, "toy", plan={"arms": {"huge": huge, "wide": wide}})
    done = command("worldloom", "check", "plan", cwd=tmp_path, check=False)
    assert re.search(r"^  cjepa +[\d.]+ k +[\d.]+ [MG]B +[\d.]+ +41 +[\d.]+ s$", done.stdout, re.M)
    misfits = re.findall(r"^Will not fit: plan: (\w+) needs about (.*)", done.stdout, re.M)
    assert [name for name, _ in misfits] == ["huge", "wide"]
    assert "smaller model" in misfits[0][1]
    assert "raise accumulate" in misfits[1][1]
    assert done.returncode


def test_accumulation_lowers_the_projected_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("worldloom.cli.checking.measuring._peak_memory", lambda device: 0)

    def memory(processes=1, **train):
        params = params_of(tmp_path, "toy", plan={"train": {"batch_size": 10**8} | train})
        job = workload_of("plan", params).trainings[0]
        return measure_training(job, CPU, processes, limit=1e9).memory

    assert memory(accumulate=4) == pytest.approx(memory() / 4, rel=0.01)
    assert memory(processes=2) == pytest.approx(memory() / 2, rel=0.01)


def test_time_and_disk_by_hand(tmp_path, monkeypatch):
    monkeypatch.setattr(projection, "_in_a_new_process", lambda _: Measured(1000, 1e6, 0.5))
    train = {"steps": 90, "validations": 3, "validation_batches": 10}
    for name in "abc":
        numbered_video(tmp_path / f"videos/{name}.mp4", frames=20, fps=25)
    plan = {"train": train, "seeds": [0, 1]}
    params = params_of(tmp_path, "toy", plan=plan, reason={"source": str(tmp_path / "videos")})
    params["plan"]["encoder"] = "colours"  # which trains nothing
    del params["plan"]["encoders"]["videosaur"]
    found = projection.Projection(CPU, 1, 1e9)
    list(found.lines("plan", workload_of("plan", params)))
    assert found.seconds == pytest.approx(3 * 2 * 100 * 0.5)  # arms, seeds, steps
    frames = (8 + 1) * 16
    assert found.disk == frames * (96 * 96 * 3 + 4 * 8 * 4) + 6 * 4000
    assert not found.misfits
    # Every fourth frame is kept, for 6.25 a second.
    assert workload_of("reason", params).stores["frames"] == 3 * 5 * 56 * 56 * 3


@pytest.mark.parametrize("preset", preset_names())
def test_every_presets_work_can_be_described(tmp_path, preset):
    params = params_of(tmp_path, preset)
    for recipe in RECIPES:
        work = workload_of(recipe, params)
        assert len(work.trainings) >= len(params[recipe]["arms"]) - (recipe == "plan")
        assert not work.notes
