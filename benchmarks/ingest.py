"""Ingest against bare PyAV decoding, and how it grows: python benchmarks/ingest.py VIDEO..."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import cycle, islice
from multiprocessing import get_context
from pathlib import Path

import av

from worldloom.data.sources.ingest import ingest
from worldloom.data.sources.recordings import Recording

Size = tuple[int, int] | None


def bare(videos: list[Path], size: Size) -> None:
    height, width = size or (None, None)
    for video in videos:
        with av.open(video) as container:
            reformatter = av.video.reformatter.VideoReformatter()
            for frame in container.decode(video=0):
                reformatter.reformat(frame, width, height, "rgb24").to_ndarray()


def ours(videos: list[Path], size: Size) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ingest(
            {str(n): Recording(video) for n, video in enumerate(videos)},
            Path(folder, "out"),
            size=size,
        )


def _measured(work: Callable, videos: list[Path], size: Size) -> tuple[float, float]:
    began = time.perf_counter()
    work(videos, size)
    return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3


def measure(work: Callable, videos: list[Path], size: Size) -> tuple[float, float]:
    """Seconds, and peak megabytes on Linux, in a process of its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(_measured, work, videos, size).result()


if __name__ == "__main__":
    few, many = (list(islice(cycle(map(Path, sys.argv[1:])), count)) for count in (8, 80))
    for size in (None, (196, 196)):
        short, low = measure(ours, few, size)
        long, high = measure(ours, many, size)
        print(
            f"size {size or 'native'}: {measure(bare, many, size)[0] / long:.0%} of bare "
            "decoding's speed. "
            f"8 videos: {short:.1f} s, {low:.0f} MB. 80 videos: {long:.1f} s, {high:.0f} MB."
        )
