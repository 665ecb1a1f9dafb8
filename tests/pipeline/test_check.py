import ctypes
import math
import re
import signal
import sys
import time
from functools import partial

import pytest
from helpers import CPU, command, numbered_video
from pipeline.test_released_graph import import_as_documented, released_files
from projects import set_params
from videosaur_files import FEATURES, PATCHES, imported, released_videosaur

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import read_yaml
from worldloom.pipeline.presets import preset_names, write_preset
from worldloom.recipes.checking import projection
from worldloom.recipes.checking.loading import Loading, measure_loading
from worldloom.recipes.checking.measuring import Measured, measure_training
from worldloom.recipes.checking.worker import CrashError, OutOfMemoryError, Worker
from worldloom.recipes.checking.workloads import RECIPES, workload_of
from worldloom.training.cache import memory_quota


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
    monkeypatch.setattr("worldloom.recipes.checking.measuring._peak_memory", lambda device: 0)

    def memory(processes=1, **train):
        params = params_of(tmp_path, "toy", plan={"train": {"batch_size": 10**8} | train})
        job = workload_of("plan", params).trainings[0]
        return measure_training(job, CPU, processes, limit=1e9).memory

    assert memory(accumulate=4) == pytest.approx(memory() / 4, rel=0.01)
    assert memory(processes=2) == pytest.approx(memory() / 2, rel=0.01)


def test_time_and_disk_by_hand(tmp_path, monkeypatch):
    monkeypatch.setattr(projection, "_in_a_new_process", lambda *_: Measured(1000, 1e6, 0.4))
    monkeypatch.setattr(projection, "measure_loading", lambda *_: Loading(seconds=0.1))
    train = {"steps": 90, "validations": 3, "validation_batches": 10}
    for name in "abc":
        numbered_video(tmp_path / f"videos/{name}.mp4", frames=20, fps=25)
    plan = {"train": train, "seeds": [0, 1]}
    params = params_of(tmp_path, "toy", plan=plan, reason={"source": str(tmp_path / "videos")})
    params["plan"]["encoder"] = "colours"  # which trains nothing
    del params["plan"]["encoders"]["motion"]
    found = projection.Projection(CPU, 1, 1e9)
    list(found.lines("plan", workload_of("plan", params)))
    assert found.seconds == pytest.approx(3 * 2 * 100 * 0.5)  # arms, seeds, steps
    frames = (8 + 1) * 16
    assert found.disk == frames * (96 * 96 * 3 + 4 * 8 * 4) + 6 * 4000
    assert not found.misfits
    # Every fourth frame is kept, for 6.25 a second.
    assert workload_of("reason", params).stores["frames"] == 3 * 5 * 56 * 56 * 3
    params["reason"]["decode"]["max_fps"] = 12  # every second frame comes nearest, as in decoding
    assert workload_of("reason", params).stores["frames"] == 3 * 10 * 56 * 56 * 3


@pytest.mark.parametrize(
    ("workers", "step", "limits"), [(0, 1.2, True), (2, 0.5, True), (8, 0.2, False)]
)
def test_it_counts_loading_and_says_when_that_is_the_limit(
    tmp_path, monkeypatch, workers, step, limits
):
    monkeypatch.setattr(projection, "_in_a_new_process", lambda *_: Measured(1000, 1e6, 0.2))
    monkeypatch.setattr(
        projection, "measure_loading", lambda *_: Loading("disk", 1, 10**6, workers)
    )
    work = workload_of("prm", params_of(tmp_path, "toy"))
    text = "\n".join(projection.Projection(CPU, 1, 1e9).lines("prm", work))
    assert re.search(rf"^  prm +1 k +1 MB +{step} ", text, re.M)
    assert ("loading will limit prm:" in text) == limits
    assert "each process needs 5 MB of it a second" in text


def test_the_papers_slots_are_sized_and_placed_by_the_cache(tmp_path, monkeypatch):
    monkeypatch.setattr("worldloom.recipes.checking.jobs._backbone_width", lambda _: 384)
    work = workload_of("reason", params_of(tmp_path, "paper"))
    (job,) = (job for job in work.trainings if job.name == "on videosaur, ALOE")
    assert job.data_bytes == 15_000 * 128 * 7 * 128 * 4
    small, large = (CPU.model_copy(update={"cache_mb": mb}) for mb in (1024, 8192))
    assert measure_loading(job, small, 1).place != "memory"
    found = measure_loading(job, large, 2)
    assert (found.place, found.nbytes) == ("memory", 208 * 25 * 7 * 128 * 4)


def test_checkpoints_that_are_only_evaluated_are_counted_and_not_stepped(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DVC_ROOT", raising=False)
    monkeypatch.setattr(projection, "_in_a_new_process", lambda _, measure, __: measure())
    monkeypatch.setattr("worldloom.recipes.checking.jobs.load_pretrained", None)  # no download
    monkeypatch.setattr("worldloom.encoders.features.load_pretrained", None)
    imported(released_videosaur(), slots=4).model.save(tmp_path / "videosaur")
    params = params_of(tmp_path, "toy")
    plan = params["plan"]

    def work(features, **train):
        block = {"features": features, "model": "init", "train": {"init": "videosaur", **train}}
        plan.update(encoder="theirs", encoders={"theirs": block}, arms={"cjepa": {}})
        return workload_of("plan", params)

    frames = (8 + 1) * 16
    tuned = work({"from": "init", "videos": 5, "frames": 6}, steps=1, batch_size=2, lr=1e-3)
    assert tuned.stores["encoder theirs, features"] == 2 * 30 * PATCHES * (FEATURES + PATCHES)
    assert tuned.extractions[0].frames == frames + 30
    trained = measure_training(tuned.trainings[0], CPU, 1, math.inf)
    assert trained.seconds > 0

    frozen = work("init", steps=0)
    # Room for its weights, and none for their gradients.
    held = measure_training(frozen.trainings[0], CPU, 1, limit=5 * trained.weights)
    assert held == Measured(trained.weights, 4 * trained.weights, 0)
    found = projection.Projection(CPU, 1, math.inf)
    text = "\n".join(found.lines("plan", frozen))
    assert re.search(r"^  encoder theirs +[\d.]+ k +[\d.]+ kB +0 +0 +0 s$", text, re.M)
    assert re.search(rf"^  encoder theirs, DINOv2 \(frames\) .* {frames} ", text, re.M)
    assert "features" not in text


@pytest.mark.parametrize("preset", preset_names())
def test_every_presets_work_can_be_described(tmp_path, monkeypatch, preset):
    monkeypatch.setattr("worldloom.recipes.checking.jobs._backbone_width", lambda _: 384)
    (project := tmp_path / "project").mkdir()
    monkeypatch.chdir(project)
    monkeypatch.delenv("DVC_ROOT", raising=False)
    if lam_size := {"released": "240x320", "released-toy": "48x64"}.get(preset):
        import_as_documented(project, released_files(), lam_size)
    params = params_of(project, preset)
    for recipe in RECIPES:
        work = workload_of(recipe, params)
        assert len(work.trainings) >= len(params[recipe]["arms"]) - (recipe == "plan")
        assert not work.notes


@pytest.mark.parametrize(
    ("work", "failure", "words"),
    [
        (partial(bytearray, 2**60), OutOfMemoryError, None),
        (partial(signal.raise_signal, signal.SIGKILL), OutOfMemoryError, None),
        (partial(ctypes.string_at, 0), CrashError, "ended with signal SIGSEGV"),
        (partial(sys.exit, 3), CrashError, "ended with exit code 3"),
        (partial(math.sqrt, -1), CrashError, "^ValueError: "),
    ],
)
def test_a_worker_tells_a_crash_from_a_lack_of_memory_and_goes_on(work, failure, words):
    with Worker() as worker:
        with pytest.raises(failure, match=words):
            worker.call(work)
        assert worker.call(partial(abs, -2)) == 2


def test_a_worker_that_hangs_is_stopped():
    with Worker() as worker, pytest.raises(TimeoutError):
        worker.call(partial(time.sleep, 3600), seconds=0.1)


def test_on_a_mac_nothing_is_forked_and_a_crash_is_named(monkeypatch):
    with monkeypatch.context() as mac:
        mac.setattr(sys, "platform", "darwin")
        worker = Worker(["torch"])
    assert worker._context.get_start_method() == "spawn"
    monkeypatch.setattr(projection, "Worker", lambda _: worker)
    with pytest.raises(WorldloomError, match=r"cjepa could not be run: .* SIGSEGV"):
        projection._in_a_new_process("cjepa", partial(ctypes.string_at, 0), CPU)


@pytest.mark.parametrize(
    ("groups", "limits", "quota"),
    [
        ("0::/job/step", {"job/memory.max": 900, "job/step/memory.max": "max"}, 900),
        ("5:cpu:/\n4:memory:/hosts/path", {"memory/memory.limit_in_bytes": 700}, 700),
        ("0::/", {}, math.inf),
    ],
)
def test_memory_is_within_a_containers_or_a_jobs_limit(tmp_path, groups, limits, quota):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, text in (files | {"proc/self/cgroup": groups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert memory_quota(tmp_path) == quota
