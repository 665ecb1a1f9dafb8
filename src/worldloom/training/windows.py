"""Feeding training from a store, in memory that does not grow with the store."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from worldloom.store.sequences import Joined, SequenceStore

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
    sizes = [sum(store.sequence(name, key).nbytes for key in sequences) for name in names]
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


def in_batches(items: Iterator[list[np.ndarray]], size: int) -> Iterator[tuple[torch.Tensor, ...]]:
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
    store: SequenceStore,
    split: str,
    sequences: Sequence[str],
    *,
    frames: int,
    frameskip: int,
    batch_size: int,
    cache_mb: int,
    seed: int,
) -> Iterator[tuple[torch.Tensor, ...]]:
    """Endless batches of windows from one split: a tensor (B, frames, ...) for each sequence."""
    rng = np.random.default_rng(seed)
    episodes = pools(store, store.names(split), sequences, cache_mb, rng)
    return in_batches(windows(episodes, frames, frameskip, rng), batch_size)
