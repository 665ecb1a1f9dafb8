"""The store of random play: its episodes by game, and the sequences that a model trains on."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.prm.config import Arm
from worldloom.training.sampling import Arrays, in_epochs, step_rng
from worldloom.training.windows import Episodes, Windows


def episodes_by_game(play: SequenceStore, *splits: str) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for record in play.records:
        if record["split"] in splits:
            found.setdefault(record["game"], []).append(record["name"])
    return found


class GameWindows(Windows):
    """Windows of what is `seen`, the actions, and the game's number. Games are equally common.

    A game's windows come `per_game` in a row, each from another episode where it has enough.
    """

    def __init__(
        self, store: SequenceStore, games: list[list[str]], seen: str, frames: int, per_game: int
    ) -> None:
        """`games` has the names of each game's episodes."""
        names = [name for episodes in games for name in episodes]
        sequences = [seen, "actions"]
        super().__init__(Episodes(Joined(store), names, sequences), sequences, frames)
        self.per_game = per_game
        self.games = np.split(np.arange(len(names)), np.cumsum([len(own) for own in games])[:-1])
        self.starts = self.data.lengths("actions") - self.offsets[-1]

    def choose(self, seed: int, step: int, size: int) -> np.ndarray:
        """Each window's episode, first row and game."""
        rng = step_rng(seed, step)
        games = in_epochs(len(self.games), seed, step, -(-size // self.per_game))
        picks = [np.resize(rng.permutation(self.games[game]), self.per_game) for game in games]
        episodes = np.concatenate(picks)
        starts = rng.integers(self.starts[episodes])
        return np.stack([episodes, starts, games.repeat(self.per_game)], 1)[:size]

    def load(self, chosen: np.ndarray) -> Arrays:
        return *super().load(chosen), chosen[:, 2].copy()


@dataclass(frozen=True)
class Play:
    """The episodes of a store to learn from: their names, by game."""

    store: SequenceStore
    training: Mapping[str, list[str]]
    validation: Mapping[str, list[str]]

    @classmethod
    def of(cls, store: SequenceStore, games: list[str] | None = None) -> "Play":
        """By default, of every game that has training episodes."""
        splits = [episodes_by_game(store, split) for split in ("train", "validation")]
        return cls(store, *({game: names[game] for game in games or splits[0]} for names in splits))

    @property
    def shape(self) -> dict[str, Any]:
        """What a model's config takes from the data."""
        return {key: self.store.details[key] for key in ("size", "actions")}

    def windows(self, arm: Arm, seen: str) -> Iterator[GameWindows]:
        """For training, then for validation. `seen` names the sequence beside the actions."""
        frames, per_game = arm.model.window, arm.sequences_per_game
        for games in (self.training, self.validation):
            yield GameWindows(self.store, list(games.values()), seen, frames, per_game)
