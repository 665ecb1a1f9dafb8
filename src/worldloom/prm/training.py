"""Training one arm on random play."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch

from worldloom.pipeline.progress import progress
from worldloom.prm.config import Arm
from worldloom.prm.model import Prm, RolloutObjective, SavedPrmConfig
from worldloom.prm.play import episodes_by_game, mean_frame
from worldloom.prm.rssm import RssmPerGame, SavedRssmConfig
from worldloom.store.folders import SCRATCH
from worldloom.store.sequences import SequenceStore, write_sequences
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Batch, Run
from worldloom.training.windows import in_batches, pools

ENCODE_FRAMES = 32  # at once: a whole episode's activations fragment the heap


def sequences(
    play: SequenceStore,
    names: list[str],
    window: int,
    per_game: int,
    cache_mb: int,
    rng: np.random.Generator,
    seen: str,
) -> Iterator[list[np.ndarray]]:
    """Endless windows, each inside one episode: what is `seen`, actions and the game's number."""
    games = {record["name"]: record["game"] for record in play.records}
    for pool in pools(play, names, [seen, "actions"], cache_mb, rng):
        by_game: dict[str, list[str]] = {}
        for name in pool:
            by_game.setdefault(games[name], []).append(name)
        groups = list(by_game.values())
        frames = sum(len(actions) for _, actions in pool.values())
        for _ in range(max(1, frames // window // per_game // len(groups))):
            for game in rng.permutation(len(groups)):
                for name in np.resize(rng.permutation(groups[game]), per_game):
                    start = rng.integers(len(pool[name][0]) - window + 1)
                    yield [*(rows[start : start + window] for rows in pool[name]), game]


def _encoded(prm: Prm, play: SequenceStore, out: Path, hardware: Hardware) -> SequenceStore:
    """The latents and actions of the training and validation episodes."""
    records = [record for record in play.records if record["split"] in ("train", "validation")]
    videos, actions = (
        play.read_many(play.names("train", "validation"), key) for key in ("frames", "actions")
    )
    prm.to(hardware.torch_device())
    with write_sequences(out, "latents") as writer, hardware.autocast():
        for record, video, taken in zip(
            progress(records, "encoding", "episode"), videos, actions, strict=True
        ):
            about = {key: record[key] for key in ("name", "game")}
            blocks = (video[at : at + ENCODE_FRAMES] for at in range(0, len(video), ENCODE_FRAMES))
            writer.add(about, latents=(prm.encode(b).cpu().numpy() for b in blocks), actions=taken)
    return SequenceStore(out, "latents")


def _batches(
    arm: Arm, play: SequenceStore, games: list[str], run: Run, latents: SequenceStore | None = None
) -> Iterator[Iterator[Batch]]:
    """Training batches, then validation ones: of frames, or to refit the predictor of `latents`."""
    config = arm.refit if latents and arm.refit else arm.train
    shape = arm.model.window, arm.model.remedies.sequences_per_game
    seen = "latents" if latents else "frames"
    for split in ("train", "validation"):
        names = [name for game in games for name in episodes_by_game(play, split)[game]]
        rng = np.random.default_rng(run.seed)
        found = sequences(latents or play, names, *shape, run.hardware.cache_mb, rng, seen)
        yield in_batches(found, config.batch_size)


def _shape(play: SequenceStore) -> dict[str, Any]:
    return {key: play.details[key] for key in ("size", "actions")}


def train_prm(arm: Arm, play: SequenceStore, run: Run) -> Prm:
    """On every training game at once. A `refit` then trains the predictor alone, open loop."""
    torch.manual_seed(run.seed)
    games = list(episodes_by_game(play, "train"))
    prm = Prm(SavedPrmConfig(**arm.model.model_dump(), **_shape(play)))
    run.train(prm, _batches(arm, play, games, run), arm.train)
    if arm.refit:
        with TemporaryDirectory(SCRATCH) as folder:
            latents = _encoded(prm, play, Path(folder, "latents"), run.hardware)
            refitting = replace(run, curves=run.curves / "plots/metrics/refit")
            batches = _batches(arm, play, games, run, latents)
            refitting.train(RolloutObjective(prm), batches, arm.refit)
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
        own_run = replace(run, curves=run.curves / f"plots/metrics/game{number}")
        own_run.train(rssm, _batches(arm, play, [game], run), arm.train)
    return models
