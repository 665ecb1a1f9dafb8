"""Training one arm on random play."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from worldloom.nn.batching import at_once
from worldloom.pipeline.progress import progress
from worldloom.prm.config import Arm
from worldloom.prm.model import Prm, RolloutObjective, SavedPrmConfig
from worldloom.prm.play import episodes_by_game, mean_frame
from worldloom.prm.rssm import RssmPerGame, SavedRssmConfig
from worldloom.store.folders import SCRATCH
from worldloom.store.sequences import Joined, SequenceStore, write_sequences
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


def _encoded(prm: Prm, play: SequenceStore, out: Path, hardware: Hardware) -> SequenceStore:
    """The latents and actions of the training and validation episodes."""
    records = [record for record in play.records if record["split"] in ("train", "validation")]
    videos, actions = (
        play.read_many(play.names("train", "validation"), key) for key in ("frames", "actions")
    )
    prm.to(hardware.torch_device())
    count = at_once(ENCODE_FRAMES, hardware.torch_device())
    with write_sequences(out, "latents") as writer, hardware.autocast():
        for record, video, taken in zip(
            progress(records, "encoding", "episode"), videos, actions, strict=True
        ):
            about = {key: record[key] for key in ("name", "game")}
            blocks = (video[at : at + count] for at in range(0, len(video), count))
            writer.add(about, latents=(prm.encode(b).cpu().numpy() for b in blocks), actions=taken)
    return SequenceStore(out, "latents")


def _windows(
    arm: Arm, play: SequenceStore, games: list[str], run: Run, latents: SequenceStore | None = None
) -> Iterator[GameWindows]:
    """For training, then for validation: of frames, or to refit the predictor of `latents`."""
    shape = arm.model.window, arm.model.remedies.sequences_per_game
    seen = "latents" if latents else "frames"
    for split, cache_mb in (("train", run.hardware.cache_mb), ("validation", 0)):
        names = episodes_by_game(play, split)
        yield GameWindows(latents or play, [names[game] for game in games], seen, *shape, cache_mb)


def _shape(play: SequenceStore) -> dict[str, Any]:
    return {key: play.details[key] for key in ("size", "actions")}


def train_prm(arm: Arm, play: SequenceStore, run: Run) -> Prm:
    """On every training game at once. A `refit` then trains the predictor alone, open loop."""
    torch.manual_seed(run.seed)
    games = list(episodes_by_game(play, "train"))
    prm = Prm(SavedPrmConfig(**arm.model.model_dump(), **_shape(play)))
    run.train(prm, _windows(arm, play, games, run), arm.train)
    if arm.refit:
        with TemporaryDirectory(SCRATCH) as folder:
            latents = _encoded(prm, play, Path(folder, "latents"), run.hardware)
            refitting = replace(run, curves=run.curves / "plots/metrics/refit", seen={})
            windows = _windows(arm, play, games, run, latents)
            refitting.train(RolloutObjective(prm), windows, arm.refit)
    return prm


def train_rssm(arm: Arm, play: SequenceStore, run: Run) -> RssmPerGame:
    """One for each known game."""
    torch.manual_seed(run.seed)
    training = episodes_by_game(play, "train")
    known = [game for game in training if game in episodes_by_game(play, "test")]
    shape = arm.rssm.model_dump() | _shape(play)
    models = RssmPerGame(SavedRssmConfig(**shape, encoder=arm.model.encoder, games=known))
    for number, game in enumerate(known):
        rssm = models.for_game(game)
        assert rssm
        rssm.background = mean_frame(play, training[game])
        own_run = replace(run, curves=run.curves / f"plots/metrics/game{number}", seen={})
        own_run.train(rssm, _windows(arm, play, [game], run), arm.train)
        run.seen[game] = own_run.seen[""]
    return models
