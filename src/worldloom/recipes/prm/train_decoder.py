"""Training the pixel decoder on one frozen model's latents."""

import numpy as np
import torch
from torch import Tensor

from worldloom.data.store.sequences import SequenceStore
from worldloom.evaluation.game_state import WorldModel
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.progress import progress
from worldloom.prm.config import DecoderTraining
from worldloom.prm.decoder import Decoder, DecoderConfig
from worldloom.prm.play import episodes_by_game
from worldloom.training.fine_tuning import start_from
from worldloom.training.hardware import kept
from worldloom.training.loop import Run
from worldloom.training.sampling import Batch, Rows


@torch.no_grad()
def _examples(
    model: WorldModel,
    play: SequenceStore,
    games: list[str],
    splits: tuple[str, ...],
    limit: int,
    run: Run,
) -> Batch:
    """Latents, games' numbers and frames: up to `limit` of each game, from all its episodes."""
    device = run.hardware.torch_device()
    by_game = episodes_by_game(play, *splits)
    latents = []
    numbers = list[int]()
    frames = torch.empty(limit * len(games), *play.details["size"], 3, dtype=torch.uint8)
    for number, game in enumerate(progress(games, f"encoding {splits[0]} frames", "game")):
        names = by_game[game][:limit]
        observer = model.for_game(game)
        assert observer
        for video, actions in zip(
            play.read_many(names, "frames"), play.read_many(names, "actions"), strict=True
        ):
            seen, steps = (
                torch.from_numpy(rows[-(limit // len(names)) :].copy()) for rows in (video, actions)
            )
            with run.hardware.autocast():
                found = observer.observe(seen[None].to(device), steps[None].to(device))[0]
            latents.append(kept(found))
            frames[len(numbers) : len(numbers) + len(seen)] = seen
            numbers += [number] * len(seen)
    return torch.from_numpy(np.concatenate(latents)), torch.tensor(numbers), frames[: len(numbers)]


def _fit_games(decoder: Decoder, latents: Tensor, numbers: Tensor, frames: Tensor) -> None:
    for number in range(len(decoder.config.games)):
        own = numbers == number
        decoder.backgrounds[number] = (
            torch.from_numpy(frames[own].numpy().sum(0, np.int64)) / own.sum() / 255
        )
        decoder.means[number] = latents[own].mean(0)
        decoder.scales[number] = latents[own].var(0, correction=0).mean().sqrt().clamp(min=1e-6)


def train_decoder(
    model: WorldModel, play: SequenceStore, config: DecoderTraining, run: Run, model_id: str = ""
) -> Decoder:
    """For the scored games that the model can run on. It never sees a test episode.

    The model is on the run's device, and `model_id` is its fingerprint.
    """
    init = config.train.init
    theirs = init and init.stored.config.get("model_id")
    if init and theirs and theirs != model_id and not config.train.steps:
        raise WorldloomError(
            f"{init.path}: decodes the latents of another model than {run.curves.name}. Give "
            "prm.decoder.train some steps, or start the arms from that model with no steps."
        )
    games = [game for game in episodes_by_game(play, "test") if model.for_game(game)]
    training = _examples(model, play, games, ("train", "decoder"), config.frames_per_game, run)
    judged = config.train.validation_batches * config.train.batch_size  # all that validation reads
    validation = _examples(
        model, play, games, ("validation",), min(judged, config.frames_per_game), run
    )
    torch.manual_seed(run.seed)
    decoder = Decoder(
        DecoderConfig(
            channels=config.channels,
            latent_dim=training[0].shape[1],
            size=play.details["size"],
            games=games,
            model_id=model_id,
        )
    )
    if not start_from(config.train, decoder):
        _fit_games(decoder, *training)
    samplers = (Rows([part.numpy() for part in split]) for split in (training, validation))
    run.train(decoder, samplers, config.train)
    return decoder
