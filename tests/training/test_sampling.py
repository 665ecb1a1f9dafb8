import json
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import CPU, command, store_of

from worldloom.data.store.sequences import Joined
from worldloom.pipeline.errors import WorldloomError
from worldloom.training import cache
from worldloom.training.config import TrainConfig
from worldloom.training.loop import Run
from worldloom.training.sampling import batches, in_epochs
from worldloom.training.windows import Episodes, Windows, split_windows

EPISODES, FRAMES = 320, 32  # of 1 kB, which makes ten times a cache of 1 MB
SMALL_CACHE = CPU.model_copy(update={"cache_mb": 1})


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """A row holds its episode's number, and then its frame's."""

    def episode(number):
        rows = np.zeros((FRAMES, 256), np.float32)
        rows[:, 0], rows[:, 1] = number, np.arange(FRAMES)
        return rows

    splits = {split: list(map(episode, range(EPISODES))) for split in ("train", "validation")}
    return Joined(store_of(tmp_path_factory.mktemp("data") / "store", "slots", splits))


class Watcher(torch.nn.Linear):
    def __init__(self):
        super().__init__(1, 1)
        self.shown = {True: [], False: []}

    def loss(self, windows):
        self.shown[self.training] += windows[:, 0, 0].int().tolist()
        return self.weight.square().sum(), {}


def test_with_a_cache_a_tenth_of_the_data_a_run_draws_as_uniform_sampling_would(data, tmp_path):
    samplers = split_windows(data, ["slots"], 4)
    model, run = Watcher(), Run(SMALL_CACHE, 0, tmp_path)
    config = TrainConfig(steps=20, batch_size=16, lr=0.1, validations=1, validation_batches=20)
    run.train(model, samplers, config)
    assert not samplers[0].in_memory
    uniform = EPISODES * (1 - (1 - 1 / EPISODES) ** 320)  # 202, give or take 6
    for shown in model.shown.values():
        assert len(set(shown)) == pytest.approx(uniform, abs=18)
        assert np.bincount(np.array(shown) * 10 // EPISODES, minlength=10).min() > 12
    assert run.seen[""] == {"seen": len(set(model.shown[True])), "of": EPISODES, "unit": "episodes"}


def test_a_batch_depends_on_seed_and_step_and_not_on_the_cache_or_workers(data):
    def windows(place, seed, steps, workers=0):
        sampler = split_windows(data, ["slots"], 3, 2)[0]
        sampler.cache(CPU if place == "memory" else SMALL_CACHE, 10**6 if place == "disk" else 1)
        assert sampler.data.place == place
        return torch.stack([batch[0] for _, batch in batches(sampler, seed, 5, steps, workers)])

    whole = windows("memory", 0, range(9))
    assert (whole[..., 1].diff(dim=2) == 2).all()
    for place in ("memory", "disk", "store"):
        assert torch.equal(windows(place, 0, range(4, 9), workers=2), whole[4:])
    assert not torch.equal(windows("memory", 1, range(9)), whole)


@pytest.mark.parametrize(
    ("gigabytes", "quota", "jobs", "place"),
    [(9, 99, 1, "memory"), (11, 99, 1, "disk"), (9, 12, 1, "disk"), (9, 99, 2, "disk"),
     (51, 99, 1, "store")],
)  # fmt: skip
def test_data_takes_at_most_half_of_what_is_free(monkeypatch, gigabytes, quota, jobs, place):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=20e9))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=100e9))
    monkeypatch.setattr(cache, "memory_quota", lambda: quota * 1e9)
    monkeypatch.setenv("WORLDLOOM_JOBS", str(jobs))
    assert cache.place_for(gigabytes * 1e9, CPU) == place


SHARING = """
import json, sys
from pathlib import Path
import numpy as np
from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.pipeline import processes
from worldloom.training.hardware import Hardware
from worldloom.training.windows import split_episodes

if not processes.is_worker():
    sys.exit(processes.launch(2, sys.argv))
processes.join()
found = []
for hardware in (Hardware(), Hardware(cache_mb=1)):
    episodes = split_episodes(Joined(SequenceStore(Path(sys.argv[1]), "slots")), ["slots"])[0]
    episodes.cache(hardware, 10**6)
    rows = episodes.take("slots", np.arange(320), np.full((320, 1), 31))[:, 0, :2].tolist()
    address = f"{episodes._cache['slots'].ctypes.data:x}-"
    (mapping,) = (line for line in open("/proc/self/maps") if line.startswith(address))
    found.append([episodes.place, rows, mapping.split()[3:5]])  # its device and inode
Path(str(processes.rank())).write_text(json.dumps(found))
processes.leave()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, each process has a copy")
def test_two_processes_fill_and_read_one_copy(data, tmp_path):
    (tmp_path / "share.py").write_text(SHARING)
    command(sys.executable, "share.py", data.stores[0].path, cwd=tmp_path)
    first, second = (json.loads((tmp_path / rank).read_text()) for rank in "01")
    assert first == second
    rows = [[episode, FRAMES - 1] for episode in range(EPISODES)]
    assert [found[:2] for found in first] == [["memory", rows], ["disk", rows]]


def test_a_late_step_loads_only_its_own_rows(data, monkeypatch):
    sampler, loaded = split_windows(data, ["slots"], 3)[0], []
    monkeypatch.setattr(sampler, "load", lambda chosen: loaded.append(len(chosen)) or (chosen,))
    next(batches(sampler, 0, 5, range(100_000, 100_001)))
    assert loaded == [5]


@pytest.mark.parametrize(("count", "size"), [(12, 4), (12, 5), (3, 8)])
def test_each_pass_holds_every_number_once_in_an_order_of_its_own(count, size):
    epochs = np.concatenate([in_epochs(count, 0, step, size) for step in range(count)])
    epochs = epochs.reshape(size, count)
    assert (np.sort(epochs) == np.arange(count)).all()
    assert len(np.unique(epochs, axis=0)) > 1


def test_a_pass_holds_every_window_and_none_crosses_episodes(tmp_path):
    videos = {"train": [np.arange(6), 50 + np.arange(2), 100 + np.arange(7)]}
    store = store_of(tmp_path / "store", "slots", videos)
    episodes = Episodes(Joined(store), store.names(), ["slots"])
    sampler = Windows(episodes, ["slots"], 3, 2)
    (batch,) = sampler.load(sampler.choose(0, 0, 5))
    assert sorted(batch.tolist()) == [[t, t + 2, t + 4] for t in (0, 1, 100, 101, 102)]
    with pytest.raises(WorldloomError, match="spans 9 frames, and no episode"):
        Windows(episodes, ["slots"], 3, 4)


def test_a_damaged_store_is_one_line_from_a_worker(tmp_path):
    store = store_of(tmp_path / "store", "slots", {"train": [np.arange(99_999)]})
    sampler = Windows(Episodes(Joined(store), store.names(), ["slots"]), ["slots"], 2)
    shard = tmp_path / "store/arrays.zarr/slots/scalar/c/0"
    shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(WorldloomError, match=r"^\S+: damaged: [^\n]*$"):
        next(batches(sampler, 0, 64, range(1), workers=1))
