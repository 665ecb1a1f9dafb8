"""A stage for test_resume.py. It extracts, then trains, and meets the fault that FAULT names."""

import os
import resource
import signal
from pathlib import Path

import numpy as np

from worldloom.cjepa.config import CjepaArm
from worldloom.cjepa.training import train_predictor
from worldloom.data.store.parts import write_in_parts
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline import processes
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.training import loop
from worldloom.training.hardware import Hardware
from worldloom.training.learner import Learner
from worldloom.training.loop import Run

loop.MIN_SECONDS = loop.WORK_PER_SAVING = 0  # after every step
FAULT, AT = os.environ.get("FAULT", "none nowhere").split()


def reach(point):
    if point != AT or processes.rank() < processes.count() - 1:
        return
    if FAULT == "full":
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))
    else:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.raise_signal(signal.Signals[FAULT])


def main():
    given, arm = SequenceStore(Path("given"), "slots"), param("arm", CjepaArm)

    def write(writer, records, bar):
        for record in records:
            reach(record["name"])
            print("extracted", record["name"], flush=True)
            slots = np.tanh(given.sequence(record["name"], "slots")[:])
            writer.add({key: record[key] for key in ("name", "split")}, slots=slots)

    write_in_parts(Path("slots"), "slots", given.records, write, "slots")
    steps, plain_step = iter(range(1, 99)), Learner.step
    Learner.step = lambda *arguments: reach(f"step{next(steps)}") or plain_step(*arguments)
    where = Run(Hardware(device="cpu"), 0, Path("curves"))
    train_predictor(arm, SequenceStore(Path("slots"), "slots"), where).save(Path("model"))


if __name__ == "__main__":
    run(main, distributed=[main])
