"""Training data, unpacked once for all the processes of a machine: in memory, or else on disk.

Either way it is a file without a name, which each process maps. So nothing is left after a kill,
and nothing takes up /dev/shm, of which a container has little.
"""

import math
import mmap
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO, Literal

import numpy as np
import psutil

from worldloom.pipeline import processes, resume
from worldloom.training.hardware import Hardware

Place = Literal["memory", "disk", "store"]  # from the quickest
FREE_SHARE = 0.5  # of the memory or the disk, that the stages which run at once may take together


def memory_quota(root: Path = Path("/")) -> float:
    """In bytes: the least limit on this process's control groups, as containers and Slurm set."""
    listing = root / "proc/self/cgroup"
    limits = [math.inf]
    for line in listing.read_text().splitlines() if listing.exists() else ():
        _, controllers, group = line.split(":", 2)
        name = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
        for folder in (own := Path(group.lstrip("/")), *own.parents):
            with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                limits.append(
                    int((root / "sys/fs/cgroup" / controllers / folder / name).read_text())
                )
    return min(limits)


def _sharers() -> int:
    """The processes that map one file. Only Linux lets one open another's nameless file."""
    return processes.local_count() if sys.platform == "linux" else 1


def _folder() -> Path:
    """Beside the project's data, since /tmp is often small, unless TMPDIR names a place."""
    in_project = "TMPDIR" not in os.environ and resume.ROOT.is_dir()
    return resume.ROOT if in_project else Path(tempfile.gettempdir())


def place_for(nbytes: float, hardware: Hardware) -> Place:
    """The quickest place that has room for so much data."""
    share = FREE_SHARE * _sharers() / processes.local_count() / processes.stages_at_once()
    used = processes.local_count() * psutil.Process().memory_info().rss
    free = min(psutil.virtual_memory().available, memory_quota() - used)
    if nbytes <= (hardware.cache_mb << 20 if hardware.cache_mb else share * free):
        return "memory"
    return "disk" if nbytes <= share * shutil.disk_usage(_folder()).free else "store"


def _nameless_file(place: Place) -> IO[bytes]:
    if place == "memory" and (memory_file := getattr(os, "memfd_create", None)):
        return open(memory_file("worldloom"), "r+b")
    return tempfile.TemporaryFile(dir=_folder())


def unpacked(
    shape: tuple[int, ...],
    dtype: np.dtype,
    place: Place,
    blocks: Callable[[slice], Iterable[tuple[int, np.ndarray]]],
) -> np.ndarray:
    """A read-only array. Every process must call this, and each fills a part of it.

    `blocks` takes a slice of the episodes, and gives runs of their rows, each with its first row's
    number.
    """
    if not math.prod(shape):
        return np.empty(shape, dtype)
    sharers, row_bytes = _sharers(), math.prod(shape[1:]) * dtype.itemsize
    with _nameless_file(place) as own:
        paths = processes.from_all(f"/proc/{os.getpid()}/fd/{own.fileno()}")
        first = paths[processes.rank() - processes.local_rank()]
        with open(first, "r+b") if sharers > 1 else own as file:
            for start, rows in blocks(slice(processes.local_rank() % sharers, None, sharers)):
                file.seek(start * row_bytes)
                file.write(np.ascontiguousarray(rows, dtype).data)
            file.flush()
            processes.wait_for_all()
            # Mapping every page now is quicker than a fault at each one's first use.
            at_once = getattr(mmap, "MAP_POPULATE", 0) if place == "memory" else 0
            mapped = mmap.mmap(file.fileno(), 0, mmap.MAP_SHARED | at_once, mmap.PROT_READ)
    return np.frombuffer(mapped, dtype).reshape(shape)
