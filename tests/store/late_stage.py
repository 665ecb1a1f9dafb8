"""A stage for test_parts.py, whose first process joins the parts long after its second."""

import time
from pathlib import Path

import numpy as np

from worldloom.data.store import parts
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline import processes
from worldloom.pipeline.stage import run

JOINED = Path("second process has joined")
plain_join = parts._join


def late_join(*arguments):
    if processes.rank():
        plain_join(*arguments)
        JOINED.touch()
    else:
        while not JOINED.exists():
            time.sleep(0.05)
        time.sleep(1)
        plain_join(*arguments)


def write(writer, names, bar):
    for name in names:
        writer.add({"name": name, "split": "train"}, slots=np.zeros((1, 1)))


def main():
    parts._join = late_join
    parts.write_in_parts(Path("slots"), "slots", ["new"], write, "slots")
    names = SequenceStore(Path("slots"), "slots").names()
    Path(f"read by {processes.rank()}").write_text(" ".join(names))


if __name__ == "__main__":
    run(main, distributed=[main])
