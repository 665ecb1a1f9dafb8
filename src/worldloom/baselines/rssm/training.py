"""Training an RSSM for each game."""

from dataclasses import replace

import numpy as np
import torch

from worldloom.baselines.rssm.config import RssmArm, RssmConfig
from worldloom.baselines.rssm.model import RssmPerGame
from worldloom.prm.play import Play, episodes_by_game
from worldloom.training.fine_tuning import start_from
from worldloom.training.loop import Run


def train_rssm(arm: RssmArm, play: Play, run: Run) -> RssmPerGame:
    """One for each known game, up to `max_games`."""
    torch.manual_seed(run.seed)
    scored = episodes_by_game(play.store, "test")
    known = [game for game in play.training if game in scored][: arm.rssm.max_games]
    models = RssmPerGame(
        RssmConfig(**arm.rssm.model_dump(), **play.shape, encoder=arm.model.encoder, games=known)
    )
    started = start_from(arm.train, models)
    for number, game in enumerate(known):
        rssm = models.for_game(game)
        assert rssm
        if not started:
            videos = play.store.read_many(play.training[game], "frames")
            mean_frame = np.mean([video.mean(0) for video in videos], 0) / 255
            rssm.background = torch.from_numpy(mean_frame).float()
        own_run = replace(run, curves=run.curves / f"plots/metrics/game{number}", seen={})
        windows = Play.of(play.store, [game]).windows(arm, "frames")
        own_run.train(rssm, windows, arm.train)
        run.seen[game] = own_run.seen[""]
    return models
