"""A light decoder of frozen latents. Pixels are the one space in which all arms can be compared."""

from collections.abc import Iterator

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from worldloom.errors import WorldloomError
from worldloom.params import Section
from worldloom.prm.drawing import Drawer
from worldloom.prm.training import WorldModel, episodes_by_game
from worldloom.progress import progress
from worldloom.store.checkpoints import SavedModel
from worldloom.store.sequences import SequenceStore
from worldloom.training.config import TrainConfig
from worldloom.training.hardware import kept
from worldloom.training.loop import Batch, Run
from worldloom.training.sharing import by_rows


class DecoderTraining(Section):
    channels: PositiveInt
    frames_per_game: PositiveInt
    train: TrainConfig


class DecoderConfig(Section):
    channels: PositiveInt
    latent_dim: PositiveInt
    size: tuple[PositiveInt, PositiveInt]
    games: list[str]


class Decoder(SavedModel):
    """It is told the game and knows its mean frame, so all it reads from a latent is change."""

    model_name = "prm_decoder"
    config_type = DecoderConfig
    backgrounds: Tensor
    means: Tensor
    scales: Tensor

    def __init__(self, config: DecoderConfig) -> None:
        super().__init__()
        self.config: DecoderConfig = config
        games, dim = len(config.games), config.latent_dim
        self.register_buffer("backgrounds", torch.zeros(games, *config.size, 3))
        self.register_buffer("means", torch.zeros(games, dim))
        self.register_buffer("scales", torch.ones(games, 1))
        self.embed_game = nn.Embedding(games, dim)
        self.draw = Drawer(2 * dim, config.channels, config.size)

    def forward(self, latents: Tensor, games: Tensor) -> Tensor:
        """Latents (B, D) and games' numbers (B,) to pixels (B, H, W, 3), near 0..1."""
        standard = (latents - self.means[games]) / self.scales[games]
        return self.backgrounds[games] + self.draw(torch.cat([standard, self.embed_game(games)], 1))

    def loss(
        self, latents: Tensor, games: Tensor, frames: Tensor
    ) -> tuple[Tensor, dict[str, Tensor]]:
        return (by_rows(self, latents, games) - frames / 255).square().mean(), {}

    @torch.no_grad()
    def decode(self, latents: Tensor | np.ndarray, game: str) -> np.ndarray:
        """Frames (..., H, W, 3) uint8 for latents (..., D) of one of `config.games`."""
        latents, config = torch.as_tensor(latents).to(self.means), self.config
        if game not in config.games or latents.shape[-1:] != (config.latent_dim,):
            raise WorldloomError(
                f"this decoder reads latents of {config.latent_dim}, for {', '.join(config.games)}"
            )
        rows = latents.reshape(-1, config.latent_dim)
        pixels = self(rows, torch.full((len(rows),), config.games.index(game), device=rows.device))
        return (
            (255 * pixels)
            .round()
            .clamp(0, 255)
            .byte()
            .view(*latents.shape[:-1], *pixels.shape[1:])
            .cpu()
            .numpy()
        )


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
    device, by_game = run.hardware.torch_device(), episodes_by_game(play, *splits)
    latents, numbers = [], list[int]()
    frames = torch.empty(limit * len(games), *play.details["size"], 3, dtype=torch.uint8)
    for number, game in enumerate(progress(games, f"encoding {splits[0]} frames", "game")):
        names, observer = by_game[game][:limit], model.to(device).for_game(game)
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


def train_decoder(
    model: WorldModel, play: SequenceStore, config: DecoderTraining, run: Run
) -> Decoder:
    """For the scored games that the model can run on. It never sees a test episode."""
    games = [game for game in episodes_by_game(play, "test") if model.for_game(game)]
    training = _examples(model, play, games, ("train", "decoder"), config.frames_per_game, run)
    judged = config.train.validation_batches * config.train.batch_size  # all that validation reads
    validation = _examples(
        model, play, games, ("validation",), min(judged, config.frames_per_game), run
    )
    torch.manual_seed(run.seed)
    latents, numbers, frames = training
    decoder = Decoder(
        DecoderConfig(
            channels=config.channels,
            latent_dim=latents.shape[1],
            size=play.details["size"],
            games=games,
        )
    )
    for number in range(len(games)):
        own = numbers == number
        decoder.backgrounds[number] = (
            torch.from_numpy(frames[own].numpy().sum(0, np.int64)) / own.sum() / 255
        )
        decoder.means[number] = latents[own].mean(0)
        decoder.scales[number] = latents[own].var(0, correction=0).mean().sqrt().clamp(min=1e-6)

    def batches(examples: Batch) -> Iterator[Batch]:
        rng = np.random.default_rng(run.seed)
        while True:
            rows = rng.integers(len(examples[0]), size=config.train.batch_size)
            yield tuple(part[rows] for part in examples)

    run.train(decoder, map(batches, (training, validation)), config.train)
    return decoder
