"""Choosing each step's samples, by the seed and the step alone, and loading them ahead."""

from collections import deque
from collections.abc import Generator, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from itertools import islice
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from worldloom.pipeline import processes
from worldloom.training.cache import Place
from worldloom.training.hardware import Hardware

Arrays = tuple[np.ndarray, ...]
Batch = tuple[Tensor, ...]
MAX_WORKERS = 8


@lru_cache(8)
def _order(count: int, seed: int, turn: int) -> np.ndarray:
    return np.random.default_rng([seed, turn, count]).permutation(count)


def in_epochs(count: int, seed: int, step: int, size: int) -> np.ndarray:
    """A step's `size` numbers below `count`. An epoch holds every number once, in a new order."""
    turns, places = np.divmod(step * size + np.arange(size), count)
    epochs = range(turns[0], turns[-1] + 1)
    return np.concatenate([_order(count, seed, turn)[places[turns == turn]] for turn in epochs])


def step_rng(seed: int, step: int) -> np.random.Generator:
    return np.random.default_rng([seed, step])


def stacked(samples: Iterable[Sequence[np.ndarray]]) -> Arrays:
    return tuple(np.stack(part) for part in zip(*samples, strict=True))


class Source(Protocol):
    place: Place

    def cache(self, hardware: Hardware, samples: int) -> None: ...


class Sampler:
    """Every process makes a step's cheap choice, and then loads only its own rows of it."""

    episodes = 0  # that it draws on; 0 if its samples are not of episodes
    unit = "episodes"
    sources: Sequence[Source] = ()  # the stored data that it reads

    def cache(self, hardware: Hardware, samples: int) -> None:
        """Get ready to load so many samples. Every process must call this."""
        for source in self.sources:
            source.cache(hardware, samples)

    @property
    def in_memory(self) -> bool:
        return all(source.place == "memory" for source in self.sources)

    def choose(self, seed: int, step: int, size: int) -> np.ndarray:
        """(size, k) integers that say which samples. The first column is the episode's number."""
        raise NotImplementedError

    def load(self, chosen: np.ndarray) -> Arrays:
        """The arguments of the model's `loss`, each (n, ...), for n rows of a choice."""
        raise NotImplementedError


class Rows(Sampler):
    """Rows of tables in memory. A table is arrays of one length, and is sampled by itself."""

    def __init__(self, *tables: Sequence[np.ndarray]) -> None:
        self.tables = tables

    def choose(self, seed: int, step: int, size: int) -> np.ndarray:
        return np.stack([in_epochs(len(table[0]), seed, step, size) for table in self.tables], 1)

    def load(self, chosen: np.ndarray) -> Arrays:
        picks = zip(self.tables, chosen.T, strict=True)
        return tuple(column[rows] for table, rows in picks for column in table)


def cut(rows: range, count: int) -> list[range]:
    """Into that many runs, whose lengths differ by one at most."""
    return [rows[len(rows) * n // count : len(rows) * (n + 1) // count] for n in range(count)]


def own_rows(size: int) -> range:
    """This process's, of a batch of `size`."""
    return cut(range(size), processes.count())[processes.rank()]


def worker_count(in_memory: bool, hardware: Hardware, sharing: int = 1) -> int:
    """For each of the processes `sharing` a machine.

    A CPU that trains on data in memory has no core to spare, and nothing to wait for.
    """
    if hardware.workers is not None:
        return hardware.workers
    cores = processes.cores() // sharing
    if hardware.torch_device().type == "cpu":
        return 0 if in_memory else min(MAX_WORKERS, max(1, cores // 4))
    return min(MAX_WORKERS, max(1, cores - 1))


def batches(
    sampler: Sampler, seed: int, size: int, steps: range, workers: int = 0, pinned: bool = False
) -> Generator[tuple[np.ndarray, Batch], None, None]:
    """For each step: the episodes (size,) of its whole batch, and this process's rows.

    The `workers` are threads, which copy and decompress without Python's lock. Processes would pass
    each batch through /dev/shm, where Docker allows 64 MB.
    """
    # A process with no rows must still take part in each exchange, so it runs the first.
    rows = own_rows(size) or range(1)
    gpu = torch.cuda.current_device() if pinned else -1

    def load(step: int) -> tuple[np.ndarray, Batch]:
        chosen = sampler.choose(seed, step, size)
        parts = map(torch.as_tensor, sampler.load(chosen[rows.start : rows.stop]))
        with torch.cuda.device(gpu):  # a new thread would open the first one
            return chosen[:, 0], tuple(part.pin_memory() if pinned else part for part in parts)

    if not workers:
        yield from map(load, steps)
        return
    with ThreadPoolExecutor(workers) as pool:
        started = (pool.submit(load, step) for step in steps)
        ahead = deque(islice(started, workers))
        while ahead:
            ahead.extend(islice(started, 1))
            yield ahead.popleft().result()
