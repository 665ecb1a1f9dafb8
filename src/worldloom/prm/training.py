"""Training one arm on random play."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from worldloom.baselines.rssm import RssmPerGame, SavedRssmConfig
from worldloom.data.store.folders import SCRATCH
from worldloom.data.store.sequences import Joined, SequenceStore, write_sequences
from worldloom.pipeline.progress import progress
from worldloom.prm.config import Arm, PrmConfig
from worldloom.prm.model import Prm, RolloutObjective, SavedPrmConfig
from worldloom.prm.play import episodes_by_game, mean_frame
from worldloom.training.batching import at_once
from worldloom.training.config import TrainConfig
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run
from worldloom.training.sampling import Arrays, in_passes, step_rng
from worldloom.training.windows import Episodes, Windows

ENCODE_FRAMES = 32  # at once: a whole episode's activations fragment the heap


class GameWindows(Windows):
    """Windows of what is `seen`, the actions, and the game's number. Games are equally common.

    A game's windows come `per_game` in a row, each from another episode where it has enough.
    """

    def __init__(
        self,
        store: SequenceStore,
        games: list[list[str]],
        seen: str,
        frames: int,
        per_game: int,
        cache_mb: int,
    ) -> None:
        """`games` has the names of each game's episodes."""
        names = [name for episodes in games for name in episodes]
        sequences = [seen, "actions"]
        super().__init__(Episodes(Joined(store), names, sequences, cache_mb), sequences, frames)
        self.per_game = per_game
        self.games = np.split(np.arange(len(names)), np.cumsum([len(own) for own in games])[:-1])
        self.starts = self.data.lengths("actions") - self.offsets[-1]

    def choose(self, seed: int, step: int, size: int) -> np.ndarray:
        """Each window's episode, first row and game."""
        rng = step_rng(seed, step)
        games = in_passes(len(self.games), seed, step, -(-size // self.per_game))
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
    def of(cls, store: SequenceStore, games: list[str]) -> "Play":
        splits = (episodes_by_game(store, split) for split in ("train", "validation"))
        return cls(store, *({game: names[game] for game in games} for names in splits))

    def windows(self, shape: PrmConfig, seen: str, hardware: Hardware) -> Iterator[GameWindows]:
        """For training, then for validation. `seen` is "frames" or "latents"."""
        per_game = shape.remedies.sequences_per_game
        for games, cache_mb in ((self.training, hardware.cache_mb), (self.validation, 0)):
            names = list(games.values())
            yield GameWindows(self.store, names, seen, shape.window, per_game, cache_mb)


def _encoded(prm: Prm, play: Play, out: Path, hardware: Hardware) -> Play:
    """The same episodes, with latents in the place of frames."""
    names = list(chain(*play.training.values(), *play.validation.values()))
    videos, actions = (play.store.read_many(names, key) for key in ("frames", "actions"))
    prm.to(hardware.torch_device())
    count = at_once(ENCODE_FRAMES, hardware.torch_device())
    with write_sequences(out, "latents") as writer, hardware.autocast():
        for name, video, taken in zip(
            progress(names, "encoding", "episode"), videos, actions, strict=True
        ):
            blocks = (video[at : at + count] for at in range(0, len(video), count))
            latents = (prm.encode(block).cpu().numpy() for block in blocks)
            writer.add({"name": name}, latents=latents, actions=taken)
    return replace(play, store=SequenceStore(out, "latents"))


def _shape(play: SequenceStore) -> dict[str, Any]:
    return {key: play.details[key] for key in ("size", "actions")}


def fit_prm(prm: Prm, play: Play, train: TrainConfig, refit: TrainConfig | None, run: Run) -> None:
    """A `refit` then trains the predictor alone, open loop."""
    run.train(prm, play.windows(prm.config, "frames", run.hardware), train)
    if refit:
        with TemporaryDirectory(SCRATCH) as folder:
            encoded = _encoded(prm, play, Path(folder, "latents"), run.hardware)
            refitting = replace(run, curves=run.curves / "plots/metrics/refit", seen={})
            windows = encoded.windows(prm.config, "latents", run.hardware)
            refitting.train(RolloutObjective(prm), windows, refit)


def train_prm(arm: Arm, play: SequenceStore, run: Run) -> Prm:
    """On every training game at once."""
    torch.manual_seed(run.seed)
    prm = Prm(SavedPrmConfig(**arm.model.model_dump(), **_shape(play)))
    fit_prm(prm, Play.of(play, list(episodes_by_game(play, "train"))), arm.train, arm.refit, run)
    return prm


def train_rssm(arm: Arm, play: SequenceStore, run: Run) -> RssmPerGame:
    """One for each known game, up to `max_games`."""
    torch.manual_seed(run.seed)
    training = episodes_by_game(play, "train")
    known = [game for game in training if game in episodes_by_game(play, "test")]
    known = known[: arm.rssm.max_games]
    shape = arm.rssm.model_dump() | _shape(play)
    models = RssmPerGame(SavedRssmConfig(**shape, encoder=arm.model.encoder, games=known))
    for number, game in enumerate(known):
        rssm = models.for_game(game)
        assert rssm
        rssm.background = mean_frame(play, training[game])
        own_run = replace(run, curves=run.curves / f"plots/metrics/game{number}", seen={})
        windows = Play.of(play, [game]).windows(arm.model, "frames", run.hardware)
        own_run.train(rssm, windows, arm.train)
        run.seen[game] = own_run.seen[""]
    return models
