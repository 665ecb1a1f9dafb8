"""Running a frozen LAM over every video."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from worldloom.cdlam.lam import Lam
from worldloom.pipeline.progress import Bar
from worldloom.store.parts import write_in_parts
from worldloom.store.sequences import SequenceStore, SequenceWriter
from worldloom.training.hardware import Hardware

FRAMES_AT_ONCE = 256


def extract_latents(lam: Lam, videos: SequenceStore, out: Path, hardware: Hardware) -> None:
    """Store latents (T, Z). Row t leads from frame t to t + 1; the last is a still pair's."""
    lam.to(hardware.torch_device())

    def write(writer: SequenceWriter, names: Sequence[str], bar: Bar) -> None:
        for name, frames in zip(names, videos.read_many(names, "frames"), strict=True):
            rows = np.minimum(np.arange(len(frames) + 1), len(frames) - 1)
            blocks = (
                frames[rows[t : t + FRAMES_AT_ONCE + 1]]
                for t in range(0, len(frames), FRAMES_AT_ONCE)
            )
            writer.add(
                {"name": name}, latents=(lam.encode(block).cpu().numpy() for block in blocks)
            )
            bar.update()

    with hardware.autocast():
        write_in_parts(out, "latents", videos.names(), write, "latent actions")
    lam.cpu()
