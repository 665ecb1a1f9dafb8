"""Choosing each step's samples, by the seed and the step alone, and loading them ahead."""

import sys
from collections.abc import Generator, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from worldloom.pipeline import processes
from worldloom.pipeline.errors import WorldloomError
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


class Sampler:
    """Every process makes a step's cheap choice, and then loads only its own rows of it."""

    episodes = 0  # that it draws on; 0 if its samples are not of episodes
    unit = "episodes"
    in_memory = True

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


class _Steps(Dataset):
    def __init__(self, sampler: Sampler, seed: int, size: int) -> None:
        self.sampler = sampler
        self.seed = seed
        self.size = size

    def __getitem__(self, step: int) -> Any:
        chosen = self.sampler.choose(self.seed, step, self.size)
        # A process with no rows must still take part in each exchange, so it runs the first.
        rows = own_rows(self.size) or range(1)
        try:
            return chosen[:, 0].copy(), *self.sampler.load(chosen[rows.start : rows.stop])
        except WorldloomError as error:  # a worker would put its traceback in the message
            return str(error)


def worker_count(sampler: Sampler, hardware: Hardware) -> int:
    """A CPU that trains on data in memory has no core to spare, and nothing to wait for."""
    if hardware.workers is not None:
        return hardware.workers
    cores = processes.cores() // processes.local_count()
    if sys.platform != "linux":  # without fork, each worker would get a copy of the cache
        return 0
    if hardware.torch_device().type == "cpu":
        return 0 if sampler.in_memory else min(MAX_WORKERS, max(1, cores // 4))
    return min(MAX_WORKERS, max(1, cores - 1))


def batches(
    sampler: Sampler, seed: int, size: int, steps: range, workers: int = 0, pinned: bool = False
) -> Generator[tuple[np.ndarray, Batch], None, None]:
    """For each step: the episodes (size,) of its whole batch, and this process's rows."""
    loader = DataLoader(
        _Steps(sampler, seed, size),
        batch_size=None,
        sampler=steps,
        num_workers=workers,
        pin_memory=pinned,
        multiprocessing_context="fork" if workers and sys.platform == "linux" else None,
        generator=torch.Generator(),  # or it would draw on the model's
    )
    for loaded in loader:
        if isinstance(loaded, str):
            raise WorldloomError(loaded)
        yield loaded[0].numpy(), tuple(loaded[1:])
