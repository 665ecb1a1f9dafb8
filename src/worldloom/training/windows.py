"""Feeding training from a store, in memory that does not grow with the store."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.config import TrainConfig
from worldloom.training.loop import Batch, Run

# name -> that episode's sequences, each (T, ...)
Pool = dict[str, list[np.ndarray]]


def pools(
    store: SequenceStore | Joined,
    names: Sequence[str],
    sequences: Sequence[str],
    cache_mb: int,
    rng: np.random.Generator,
) -> Iterator[Pool]:
    """Endless groups of whole episodes that fit the cache. Each pass regroups them at random."""
    store = store if isinstance(store, Joined) else Joined(store)
    sizes = [sum(store.nbytes(name, key) for key in sequences) for name in names]
    groups = min(len(names), max(1, -(-sum(sizes) // (cache_mb << 20))))
    pool: Pool = {}
    while True:
        for group in np.array_split(rng.permutation(len(names)), groups):
            if groups > 1 or not pool:
                pool.clear()
                chosen = [names[index] for index in np.sort(group)]
                columns = [store.read_many(chosen, key) for key in sequences]
                pool.update({name: list(row) for name, *row in zip(chosen, *columns, strict=True)})
            yield pool


def in_batches(items: Iterator[list[np.ndarray]], size: int) -> Iterator[Batch]:
    """Stack each `size` items, part by part."""
    while True:
        parts = zip(*[next(items) for _ in range(size)], strict=True)
        yield tuple(torch.from_numpy(np.stack(part)) for part in parts)


def windows(
    episodes: Iterator[Pool], frames: int, frameskip: int, rng: np.random.Generator
) -> Iterator[list[np.ndarray]]:
    """Every window of `frames` rows, `frameskip` apart, once a pass, in random order."""
    span = (frames - 1) * frameskip + 1
    for pool in episodes:
        names = list(pool)
        starts = [
            (i, t) for i, name in enumerate(names) for t in range(len(pool[name][0]) - span + 1)
        ]
        if not starts:
            raise ValueError(f"no episode has the {span} frames that a window spans")
        for index, start in rng.permutation(starts):
            yield [rows[start : start + span : frameskip].copy() for rows in pool[names[index]]]


def window_batches(
    data: Joined,
    sequences: Sequence[str],
    frames: int,
    frameskip: int,
    config: TrainConfig,
    run: Run,
) -> Iterator[Iterator[Batch]]:
    """Endless training batches, then validation ones: a tensor (B, frames, ...) a sequence.

    They come from the episodes that have the last of the sequences.
    """
    for split in ("train", "validation"):
        rng = np.random.default_rng(run.seed)
        episodes = pools(
            data, data.having(sequences[-1], split), sequences, run.hardware.cache_mb, rng
        )
        yield in_batches(windows(episodes, frames, frameskip, rng), config.batch_size)
