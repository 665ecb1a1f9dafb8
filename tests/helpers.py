"""Small builders that several test files share."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np

from worldloom.store.sequences import SequenceStore, write_sequences
from worldloom.store.video_files import write_video
from worldloom.training.hardware import Hardware

ROOT = Path(__file__).parents[1]
CPU = Hardware(device="cpu", precision="fp32")


def numbered_video(path, frames=12, size=(32, 48), fps=25):
    """Frame t is grey level 10 t, so a decoded frame tells its own number."""
    levels = 10 * np.arange(frames, dtype=np.uint8)
    write_video(path, np.tile(levels[:, None, None, None], (1, *size, 3)), fps)
    return path


def frame_numbers(frames):
    return np.rint(np.asarray(frames).mean((1, 2, 3)) / 10).astype(int).tolist()


def store_of(path, kind, splits):
    """A store of the arrays in {split: [array, ...]}, under the sequence name `kind`."""
    with write_sequences(path, kind) as writer:
        for split, arrays in splits.items():
            for index, array in enumerate(arrays):
                writer.add({"name": f"{split}{index}", "split": split}, **{kind: array})
    return SequenceStore(path, kind)


def command(*words, cwd=None, check=True, env=None):
    """Run a program of this environment. Its stderr goes to its `stdout` too."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        [str(word) for word in words],
        cwd=cwd,
        env=os.environ | {"PATH": path} | (env or {}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert not check or done.returncode == 0, done.stdout[-4000:]
    return done
