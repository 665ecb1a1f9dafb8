"""The work of an arm, for frames of some `size`, and so many scored `games`."""

from functools import partial

import torch
from torch import nn

from worldloom.prm.config import Arm, DecoderTraining
from worldloom.prm.decoder import Decoder, DecoderConfig
from worldloom.prm.model import Prm, RolloutObjective, SavedPrmConfig
from worldloom.prm.rssm import Rssm, SavedRssmConfig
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


def prm_work(
    arm: Arm, name: str, decoder: DecoderTraining, size: tuple[int, int], games: int
) -> Workload:
    config = SavedPrmConfig(**arm.model.model_dump(), size=size, actions=ACTIONS)
    frames = _inputs(arm, made_up_frames(config.window, *size))
    trainings = [Training(name, arm.train, partial(Prm, config), frames)]
    if arm.refit:
        latents = _inputs(arm, MadeUp((config.window, config.latent_dim)))
        trainings.append(Training(f"{name}, refit", arm.refit, partial(_refit, config), latents))
    return Workload([*trainings, _decoder(name, decoder, config.latent_dim, size)])


def rssm_work(
    arm: Arm, name: str, decoder: DecoderTraining, size: tuple[int, int], games: int
) -> Workload:
    config = SavedRssmConfig(
        **arm.rssm.model_dump(), encoder=arm.model.encoder, size=size, actions=ACTIONS, games=[]
    )
    frames = _inputs(arm, made_up_frames(arm.model.window, *size))
    dim = config.deterministic_dim + config.stochastic_dim
    rssm = Training(name, arm.train, partial(Rssm, config), frames, games)
    return Workload([rssm, _decoder(name, decoder, dim, size)])
