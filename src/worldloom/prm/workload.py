"""The work of an arm, for frames of some `size`, and so many scored `games`."""

from dataclasses import replace
from functools import partial

import torch
from torch import nn

from worldloom.baselines.rssm import Rssm, SavedRssmConfig
from worldloom.prm.config import Arm, DecoderTraining
from worldloom.prm.decoder import Decoder, DecoderConfig
from worldloom.prm.model import Prm, RolloutObjective, SavedPrmConfig
from worldloom.training.config import TrainConfig
from worldloom.training.workload import MadeUp, Training, Workload, made_up_frames

ACTIONS = 18  # Atari's


def _inputs(arm: Arm, seen: MadeUp) -> list[MadeUp]:
    return [seen, MadeUp((arm.model.window,), torch.long, ACTIONS), MadeUp((), torch.long, 3)]


def _refit(config: SavedPrmConfig) -> nn.Module:
    return RolloutObjective(Prm(config))


def _decoder(name: str, config: DecoderTraining, dim: int, size: tuple[int, int]) -> Training:
    saved = DecoderConfig(channels=config.channels, latent_dim=dim, size=size, games=[""])
    inputs = [MadeUp((dim,)), MadeUp((), torch.long), made_up_frames(*size)]
    return Training(f"{name}, decoder", config.train, partial(Decoder, saved), inputs)


def _fitting(
    arm: Arm, name: str, size: tuple[int, int], train: TrainConfig, refit: TrainConfig | None
) -> list[Training]:
    config = SavedPrmConfig(**arm.model.model_dump(), size=size, actions=ACTIONS)
    frames = _inputs(arm, made_up_frames(config.window, *size))
    trainings = [Training(name, train, partial(Prm, config), frames)]
    if refit:
        latents = _inputs(arm, MadeUp((config.window, config.latent_dim)))
        trainings.append(Training(f"{name}, refit", refit, partial(_refit, config), latents))
    return trainings


def prm_work(
    arm: Arm, name: str, decoder: DecoderTraining, size: tuple[int, int], games: int
) -> Workload:
    trainings = _fitting(arm, name, size, arm.train, arm.refit)
    return Workload([*trainings, _decoder(name, decoder, arm.model.latent_dim, size)])


def adaptation_work(arm: Arm, name: str, size: tuple[int, int], games: int) -> list[Training]:
    if not arm.adapt:
        return []
    runs = 2 * games * len(arm.adapt.episodes)  # a pretrained and a fresh model
    trainings = _fitting(arm, f"{name}, new games", size, arm.adapt.train, arm.adapt.refit)
    return [replace(training, runs=runs) for training in trainings]


def rssm_work(
    arm: Arm, name: str, decoder: DecoderTraining, size: tuple[int, int], games: int
) -> Workload:
    config = SavedRssmConfig(
        **arm.rssm.model_dump(), encoder=arm.model.encoder, size=size, actions=ACTIONS, games=[]
    )
    frames = _inputs(arm, made_up_frames(arm.model.window, *size))
    dim = config.deterministic_dim + config.stochastic_dim
    rssm = Training(
        name, arm.train, partial(Rssm, config), frames, min(games, arm.rssm.max_games or games)
    )
    return Workload([rssm, _decoder(name, decoder, dim, size)])
