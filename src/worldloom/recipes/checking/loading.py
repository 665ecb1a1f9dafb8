"""How long a model's batches take to load, and whether training will wait for them."""

import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from worldloom.data.store.sequences import Joined, SequenceStore, write_sequences
from worldloom.recipes.checking.jobs import Training
from worldloom.training.cache import Place, place_for
from worldloom.training.hardware import Hardware
from worldloom.training.sampling import worker_count
from worldloom.training.windows import Episodes, Windows

TRIED_BYTES = 1 << 25  # of made-up data, and of the batch that is timed on it


@dataclass(frozen=True)
class Loading:
    """One thread's `seconds` for a batch of `nbytes`. The disk's own speed is not in them."""

    place: Place = "memory"
    seconds: float = 0
    nbytes: int = 0
    workers: int = 0

    def step_seconds(self, computing: float) -> float:
        """Workers load while the model computes. Without any, the two take turns."""
        if self.workers:
            return max(computing, self.seconds / self.workers)
        return computing + self.seconds

    def limits(self, computing: float) -> bool:
        return self.seconds / max(1, self.workers) > computing


def measure_loading(job: Training, hardware: Hardware, processes: int) -> Loading:
    """For one process's share of a batch, from the place where the real data would lie."""
    if not (job.frames and job.config.steps):
        return Loading()
    place, window = place_for(job.data_bytes, hardware), job.window
    share = -(-job.config.batch_size // processes)
    count = max(1, min(TRIED_BYTES, job.data_bytes) // window.nbytes)
    with tempfile.TemporaryDirectory() as folder:
        with write_sequences(path := Path(folder, "store"), "windows") as writer:
            writer.add({"name": "all"}, rows=window.rows(count).flatten(0, 1).numpy())
        episodes = Episodes(Joined(SequenceStore(path, "windows")), ["all"], ["rows"])
        if place != "store":
            episodes.cache(Hardware(), count)
        sampler, tried = Windows(episodes, ["rows"], window.shape[0]), min(share, count)
        times = []
        for step in range(3):
            began = time.perf_counter()
            sampler.load(sampler.choose(0, step, tried))
            times.append(time.perf_counter() - began)
    workers = worker_count(place == "memory", hardware, processes)
    return Loading(place, min(times) * share / tried, share * window.nbytes, workers)
