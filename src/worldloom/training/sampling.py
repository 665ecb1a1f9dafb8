"""Which samples make a batch. That is a function of the seed and the step, over all the data."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

Arrays = tuple[np.ndarray, ...]


@lru_cache(8)
def _order(count: int, seed: int, turn: int) -> np.ndarray:
    return np.random.default_rng([seed, turn, count]).permutation(count)


def in_passes(count: int, seed: int, step: int, size: int) -> np.ndarray:
    """A step's `size` numbers below `count`. Each pass holds every number once, in a new order."""
    turns, places = np.divmod(step * size + np.arange(size), count)
    passes = range(turns[0], turns[-1] + 1)
    return np.concatenate([_order(count, seed, turn)[places[turns == turn]] for turn in passes])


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
        return np.stack([in_passes(len(table[0]), seed, step, size) for table in self.tables], 1)

    def load(self, chosen: np.ndarray) -> Arrays:
        picks = zip(self.tables, chosen.T, strict=True)
        return tuple(column[rows] for table, rows in picks for column in table)
