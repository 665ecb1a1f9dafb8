"""How long training waits for data that is ten times its cache, and how long resuming takes.

    python benchmarks/loading.py

Run it in a project where `reason_slots` and `cdlam_pretrain` are built. Their stores are repeated
until they are large enough, and the models of params.yaml train on them.
"""

import math
import tempfile
import time
from pathlib import Path

from worldloom.data.store.sequences import Joined, SequenceStore, write_sequences
from worldloom.pipeline.params import PARAMS_FILE, read_yaml
from worldloom.recipes.cdlam import paths as cdlam
from worldloom.recipes.checking.jobs import Training
from worldloom.recipes.checking.workloads import workload_of
from worldloom.recipes.reason import paths as reason
from worldloom.training.hardware import Hardware
from worldloom.training.learner import Learner, read_logs
from worldloom.training.sampling import batches, worker_count
from worldloom.training.windows import Episodes, Windows

PARAMS = read_yaml(PARAMS_FILE)
HARDWARE = Hardware(**PARAMS["hardware"])
CACHE_MB = 16
STEPS = 150


def repeated(data: Joined, sequences: list[str], out: Path) -> Joined:
    names = data.having(sequences[-1], "train")
    nbytes = sum(data.sequence(name, key).nbytes for name in names for key in sequences)
    with write_sequences(out, "episodes") as writer:
        for number, name in enumerate(names * math.ceil((10 * CACHE_MB << 20) / nbytes)):
            rows = {key: data.sequence(name, key)[:] for key in sequences}
            writer.add({"name": str(number), "split": "train"}, **rows)
    return Joined(SequenceStore(out, "episodes"))


def waiting(job: Training, sampler: Windows, workers: int) -> str:
    learner = Learner(job.make(), job.config, HARDWARE)
    loaded = batches(sampler, 0, job.config.batch_size, range(STEPS + 1), workers)
    learner.step(next(loaded)[1], job.config.lr / 10)
    waited = 0.0
    began = asked = time.perf_counter()
    for _, batch in loaded:
        waited += time.perf_counter() - asked
        read_logs([learner.step(batch, job.config.lr / 10)])
        asked = time.perf_counter()
    return f"{waited / (asked - began):.1%} of a step of {1000 * (asked - began) / STEPS:.0f} ms"


def first_batch(sampler: Windows, size: int, step: int) -> str:
    began = time.perf_counter()
    next(batches(sampler, 1, size, range(step, step + 1)))
    return f"step {step:,} in {1000 * (time.perf_counter() - began):.0f} ms"


def main(folder: Path) -> None:
    slots = Joined(SequenceStore(reason.SLOTS / PARAMS["reason"]["encoder"], "slots"))
    latents = cdlam.PRETRAINED / f"{PARAMS['cdlam']['seeds'][0]}/latents"
    videos = Joined(SequenceStore(cdlam.VIDEOS, "episodes"), SequenceStore(latents, "latents"))
    for recipe, name, source, sequences in (
        ("reason", "cjepa", slots, ["slots"]),
        ("cdlam", "pretrained LAM", videos, ["frames"]),
        ("cdlam", "pretrained ACWM", videos, ["frames", "latents"]),
    ):
        (job,) = (job for job in workload_of(recipe, PARAMS).trainings if job.name == name)
        data = repeated(source, sequences, folder / name)
        print(f"{name}, on {sequences[0]}")
        for cache_mb, chosen in ((1 << 20, False), (CACHE_MB, False), (CACHE_MB, True)):
            episodes = Episodes(data, data.having(sequences[0], "train"), sequences, cache_mb)
            sampler = Windows(episodes, sequences, job.inputs[0].shape[0])
            workers = worker_count(sampler, HARDWARE) if chosen else 0
            where = "in memory" if sampler.in_memory else "on disk"
            print(f"  {where}, {workers} worker(s): waits {waiting(job, sampler, workers)}")
        size = job.config.batch_size
        print("  resumes at", " and at ".join(first_batch(sampler, size, s) for s in (10, 100_000)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=".") as scratch:
        main(Path(scratch))
