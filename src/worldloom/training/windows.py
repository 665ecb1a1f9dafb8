"""Sampling windows of stored episodes."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import get_args

import numpy as np

from worldloom.data.store.sequences import Joined
from worldloom.pipeline import processes
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.training.cache import Place, place_for, unpacked
from worldloom.training.hardware import Hardware
from worldloom.training.pixels import resized_video
from worldloom.training.sampling import Arrays, Sampler, in_epochs, step_rng

BLOCK_BYTES = 1 << 24  # that are unpacked at a time
ROWS_A_SAMPLE = 16  # about as many as reading one from the store unpacks


class Episodes:
    """Some sequences of some episodes, which are read from their store until they are cached.

    With a `side`, frames are resized to a square of that side.
    """

    def __init__(
        self, data: Joined, names: Sequence[str], sequences: Sequence[str], side: int | None = None
    ) -> None:
        self.names = names
        self.place: Place = "store"
        self._side = side
        self._stored = {key: [data.sequence(name, key) for name in names] for key in sequences}
        self._starts = {key: np.cumsum([0, *map(len, own)]) for key, own in self._stored.items()}
        self._cache: dict[str, np.ndarray] = {}

    def _read(self, key: str, episode: int, rows: slice | np.ndarray) -> np.ndarray:
        found = self._stored[key][episode][rows]
        return resized_video(found, self._side) if self._side and key == "frames" else found

    def _blocks(self, key: str, share: slice) -> Iterator[tuple[int, np.ndarray]]:
        stored = self._stored[key]
        for episode in progress(range(len(stored))[share], f"unpacking {key}", "episode", delay=3):
            own = stored[episode]
            count = max(1, BLOCK_BYTES * len(own) // max(1, own.nbytes))
            for at in range(0, len(own), count):
                rows = self._read(key, episode, slice(at, at + count))
                yield int(self._starts[key][episode]) + at, rows

    def cache(self, hardware: Hardware, samples: int) -> None:
        """Unpack them where there is room. Every process must call this.

        A run of few `samples` would read less than a copy on disk takes to write, and gets none.
        """
        if self._cache or not self.names:
            return
        rows = {key: self._read(key, 0, slice(1)) for key in self._stored}
        counts = {key: int(starts[-1]) for key, starts in self._starts.items()}
        nbytes = sum(rows[key].nbytes * counts[key] for key in rows)
        place = max(processes.from_all(place_for(nbytes, hardware)), key=get_args(Place).index)
        if place == "disk" and samples * ROWS_A_SAMPLE < max(counts.values()):
            place = "store"
        self.place = place
        for key, row in rows.items() if place != "store" else ():
            shape = counts[key], *row.shape[1:]
            self._cache[key] = unpacked(shape, row.dtype, place, partial(self._blocks, key))

    def lengths(self, key: str) -> np.ndarray:
        return np.diff(self._starts[key])

    def take(self, key: str, episodes: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """(B, k, ...) for episodes' numbers (B,), and rows (B, k) within each."""
        if key in self._cache:
            return self._cache[key].take(self._starts[key][episodes, None] + rows, 0)
        found: dict[int, np.ndarray] = {}
        for episode in np.unique(episodes):  # samples of one episode share its chunks
            (own,) = np.nonzero(episodes == episode)
            wanted, places = np.unique(rows[own], return_inverse=True)
            read = self._read(key, episode, wanted)
            found.update(zip(own, read[places], strict=True))
        return np.stack([found[sample] for sample in range(len(episodes))])


class Windows(Sampler):
    """Each window of `frames` rows, `frameskip` apart, once an epoch, within the last sequence."""

    def __init__(
        self, data: Episodes, sequences: Sequence[str], frames: int, frameskip: int = 1
    ) -> None:
        self.data = data
        self.sequences = sequences
        self.episodes = len(data.names)
        self.sources = [data]
        self._share = 0.0
        self.offsets = frameskip * np.arange(frames)
        counts = np.maximum(0, data.lengths(sequences[-1]) - self.offsets[-1])
        self.firsts = np.cumsum([0, *counts])
        if not self.firsts[-1]:
            raise WorldloomError(
                f"a training window spans {self.offsets[-1] + 1} frames, and no episode of its "
                "split has that many. Lower the history or the frameskip."
            )

    def favour(self, share: float, weights: Iterable[np.ndarray], rows: slice) -> None:
        """Sample a `share` of each batch in proportion to the summed weights of a window's `rows`.

        `weights` has each episode's, by row.
        """
        if share:
            counts = np.diff(self.firsts)
            sums = [
                own[np.arange(count)[:, None] + self.offsets[rows]].sum(1, dtype=float)
                for own, count in zip(weights, counts, strict=True)
            ]
            self._share, self._cumulative = share, np.cumsum(np.concatenate(sums) + 1e-9)

    def choose(self, seed: int, step: int, size: int) -> np.ndarray:
        """Each window's episode and first row."""
        windows = in_epochs(int(self.firsts[-1]), seed, step, size)
        if count := round(self._share * size):
            picks = step_rng(seed, step).spawn(1)[0].random(count) * self._cumulative[-1]
            windows = np.r_[windows[:-count], np.searchsorted(self._cumulative, picks)]
        return self.located(windows)

    def located(self, windows: np.ndarray) -> np.ndarray:
        """The episode and first row of windows, which are numbered through all episodes."""
        episodes = np.searchsorted(self.firsts, windows, "right") - 1
        return np.stack([episodes, windows - self.firsts[episodes]], 1)

    def load(self, chosen: np.ndarray) -> Arrays:
        rows = chosen[:, 1:2] + self.offsets
        return tuple(self.data.take(key, chosen[:, 0], rows) for key in self.sequences)


def split_episodes(
    data: Joined, sequences: Sequence[str], side: int | None = None
) -> list[Episodes]:
    """The training episodes that have the last of the sequences, then the validation ones."""
    splits = (data.having(sequences[-1], split) for split in ("train", "validation"))
    return [Episodes(data, names, sequences, side) for names in splits]


def split_windows(
    data: Joined, sequences: Sequence[str], frames: int, frameskip: int = 1, side: int | None = None
) -> list[Windows]:
    splits = split_episodes(data, sequences, side)
    return [Windows(episodes, sequences, frames, frameskip) for episodes in splits]
