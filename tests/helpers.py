"""Small builders that several test files share."""

import os
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np

from worldloom.data.sources.video import in_blocks, video_frames
from worldloom.data.store.sequences import SequenceStore, write_sequences
from worldloom.data.store.video_files import write_video
from worldloom.encoders.config import SaviConfig
from worldloom.encoders.savi import Savi
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run
from worldloom.training.sampling import Sampler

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


def sliding_patch(offsets, camera=None, size=(128, 160)):
    """A textured square at x 20..60, y 30..70 plus `offsets` (T, 2), on a textured ground."""
    rng = np.random.default_rng(0)
    ground = cv2.resize(
        rng.uniform(20, 120, (size[0] // 6, size[1] // 6, 1)).repeat(3, 2), size[::-1]
    )
    patch = np.zeros((*size, 4))
    patch[30:70, 20:60, :3] = cv2.resize(rng.uniform(0.5, 1, (8, 8)), (40, 40))[..., None] * [
        255,
        220,
        90,
    ]
    patch[30:70, 20:60, 3] = 1

    def moved(image, x, y, border):
        return cv2.warpAffine(
            image, np.array([[1.0, 0, x], [0, 1, y]]), size[::-1], borderMode=border
        )

    frames = []
    for offset, shake in zip(offsets, 0 * offsets if camera is None else camera, strict=True):
        layer = moved(patch, *(offset + shake), cv2.BORDER_CONSTANT)
        frames.append(
            moved(ground, *shake, cv2.BORDER_REFLECT) * (1 - layer[..., 3:]) + layer[..., :3]
        )
    return np.stack(frames).astype(np.uint8)


def encoded_video(path, numbers, codec, pixels="yuv420p", size=(64, 64), ticks=None):
    """Frames of grey level 10 times each number, at `ticks` tenths of a second."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 10, {"g": "4"})
        (stream.height, stream.width), stream.pix_fmt = size, pixels
        if pixels == "gray":  # grey is full range, and FFmpeg's own command says so in the file
            stream.color_range = av.video.reformatter.ColorRange.JPEG
        for tick, number in zip(ticks or range(len(numbers)), numbers, strict=True):
            frame = av.VideoFrame.from_ndarray(
                np.full((*size, 3), 10 * number, np.uint8), format="rgb24"
            )
            frame.pts, frame.time_base = tick, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def small_savi(**changes):
    settings = {
        "num_slots": 3, "slot_dim": 32, "image_size": 16, "clip_frames": 2, "iterations": 2,
        "channels": 16, "encoder_kernels": [3], "encoder_stride": 1, "decoder_kernel": 1,
        "decoder_strides": [1], "kl_weight": 1e-4, "clustering_start": True,
    }  # fmt: skip
    return Savi(SaviConfig(**settings | changes))


def decode(path, size=None, stride=1, decoder="pyav"):
    return in_blocks(video_frames(path, stride, decoder), size)


class Made(Sampler):
    """Batches from a function, which may use torch's generator: they are loaded in order."""

    def __init__(self, make_batch):
        self.make_batch = make_batch

    def choose(self, seed, step, size):
        return np.zeros((size, 1), int)

    def load(self, chosen):
        return tuple(self.make_batch())


def fit_on(model, make_batch, config, curves):
    return Run(CPU, 0, curves).train(model, [Made(make_batch)] * 2, config)
