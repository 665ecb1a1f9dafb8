"""Training one arm on random play."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from worldloom.pipeline.progress import progress
from worldloom.prm.config import Arm
from worldloom.prm.model import Prm, RolloutObjective, SavedPrmConfig
from worldloom.prm.play import episodes_by_game, mean_frame
from worldloom.prm.rssm import RssmPerGame, SavedRssmConfig
from worldloom.prm.world_models import WorldModel
from worldloom.store.folders import SCRATCH
from worldloom.store.sequences import SequenceStore, write_sequences
from worldloom.training.config import TrainConfig
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Batch, Run
from worldloom.training.windows import in_batches, pools

# The variance terms need several sequences of a game in one batch.
SEQUENCES_PER_GAME = 4
ENCODE_FRAMES = 32  # at once: a whole episode's activations fragment the heap


def sequences(
    play: SequenceStore,
    names: list[str],
    window: int,
    cache_mb: int,
    rng: np.random.Generator,
    seen: str = "frames",
) -> Iterator[list[np.ndarray]]:
    """Endless windows, each inside one episode: what is `seen`, actions and the game's number."""
    games = {record["name"]: record["game"] for record in play.records}
    for pool in pools(play, names, [seen, "actions"], cache_mb, rng):
        by_game: dict[str, list[str]] = {}
        for name in pool:
            by_game.setdefault(games[name], []).append(name)
        groups = list(by_game.values())
        frames = sum(len(actions) for _, actions in pool.values())
        for _ in range(max(1, frames // window // SEQUENCES_PER_GAME // len(groups))):
            for game in rng.permutation(len(groups)):
                for name in np.resize(rng.permutation(groups[game]), SEQUENCES_PER_GAME):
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


def train_arm(arm: Arm, play: SequenceStore, run: Run) -> WorldModel:
    """PRM trains on every training game at once. An RSSM trains for each known game."""

    def batches(
        games: list[str], config: TrainConfig = arm.train, store: SequenceStore = play
    ) -> Iterator[Iterator[Batch]]:
        for split in ("train", "validation"):
            names = [name for game in games for name in episodes_by_game(play, split)[game]]
            rng = np.random.default_rng(run.seed)
            yield in_batches(
                sequences(
                    store,
                    names,
                    arm.model.window,
                    run.hardware.cache_mb,
                    rng,
                    "frames" if store is play else "latents",
                ),
                config.batch_size,
            )

    torch.manual_seed(run.seed)
    training = episodes_by_game(play, "train")
    shape = {key: play.details[key] for key in ("size", "actions")}
    if arm.system == "prm":
        prm = Prm(SavedPrmConfig(**arm.model.model_dump(), **shape))
        run.train(prm, batches(list(training)), arm.train)
        if arm.refit:
            with TemporaryDirectory(SCRATCH) as folder:
                latents = _encoded(prm, play, Path(folder, "latents"), run.hardware)
                refitting = replace(run, curves=run.curves / "plots/metrics/refit")
                refitting.train(
                    RolloutObjective(prm), batches(list(training), arm.refit, latents), arm.refit
                )
        return prm
    known = [game for game in training if game in episodes_by_game(play, "test")]
    models = RssmPerGame(
        SavedRssmConfig(**arm.rssm.model_dump(), encoder=arm.model.encoder, games=known, **shape)
    )
    for number, game in enumerate(known):
        rssm = models.for_game(game)
        assert rssm
        rssm.background = mean_frame(play, training[game])
        replace(run, curves=run.curves / f"plots/metrics/game{number}").train(
            rssm, batches([game]), arm.train
        )
    return models
