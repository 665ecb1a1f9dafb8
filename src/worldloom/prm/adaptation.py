"""How many episodes of a new game a pretrained model needs, beside a fresh one."""

from copy import deepcopy
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import torch

from worldloom.prm.config import Adaptation
from worldloom.prm.few_steps import few_step_errors
from worldloom.prm.model import Prm
from worldloom.prm.play import episodes_by_game
from worldloom.prm.training import Play, fit_prm
from worldloom.store.sequences import SequenceStore
from worldloom.training.loop import Run


def _scored(prm: Prm, play: SequenceStore, game: str) -> pd.DataFrame:
    errors, health = few_step_errors(prm, play, {game: episodes_by_game(play, "test")[game]})
    # Each model has a latent space of its own, in which copying's error is the unit.
    conditions = ["model", "shuffled", "copy"]
    errors[conditions] /= max(errors["copy"].mean(), np.finfo(np.float32).tiny)
    return errors.assign(collapsed=health.collapsed)


def adaptation_errors(
    pretrained: Prm, play: SequenceStore, config: Adaptation, run: Run
) -> pd.DataFrame:
    """A row for each test episode of an unseen game, `start`, and number of `episodes` learned on.

    Both starts get the same episodes, batches and schedule.
    """
    validation = episodes_by_game(play, "validation")
    pretrained.to(run.hardware.torch_device())
    tables = []
    for number, (game, names) in enumerate(episodes_by_game(play, "decoder").items()):
        tables.append(_scored(pretrained, play, game).assign(start="pretrained", episodes=0))
        for count, start in product(config.episodes, ("pretrained", "fresh")):
            torch.manual_seed(run.seed)
            prm = deepcopy(pretrained) if start == "pretrained" else Prm(pretrained.config)
            prm.requires_grad_(True)  # a loaded model is frozen
            curves = run.curves / f"plots/metrics/game{number}-{start}-{count}"
            own = Play(play, {game: names[:count]}, {game: validation[game]})
            fit_prm(prm, own, config.train, config.refit, replace(run, curves=curves, seen={}))
            prm.to(run.hardware.torch_device())  # training leaves it on the CPU
            tables.append(_scored(prm, play, game).assign(start=start, episodes=count))
    return pd.concat(tables, ignore_index=True)
