"""A quick score of a PRM: its latent error a few steps ahead, from every frame of an episode."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import torch

from worldloom.prm.collapse import Health, health
from worldloom.prm.horizons import FLOOR_STEP
from worldloom.prm.losses import cosine_error
from worldloom.prm.model import Prm
from worldloom.store.sequences import SequenceStore


@torch.no_grad()
def few_step_errors(
    prm: Prm, play: SequenceStore, games: Mapping[str, list[str]]
) -> tuple[pd.DataFrame, Health]:
    """For each episode named in `games`, the mean cosine error at FLOOR_STEP.

    It is that of the `model`, of the model under another moment's actions (`shuffled`), and of
    the first latent (`copy`).
    """
    rows = []
    latents: dict[str, list[np.ndarray]] = {game: [] for game in games}
    for game, name in ((game, name) for game, names in games.items() for name in names):
        states = prm.encode(play.sequence(name, "frames")[:])
        taken = torch.tensor(play.sequence(name, "actions")[:-1], device=states.device)
        actions = taken.long().unfold(0, FLOOR_STEP, 1)
        first = states[:-FLOOR_STEP]
        guesses = {
            "model": prm.imagine(first, actions)[:, -1],
            "shuffled": prm.imagine(first, actions.roll(len(actions) // 2, 0))[:, -1],
            "copy": first,
        }
        errors = {k: float(cosine_error(g, states[FLOOR_STEP:]).mean()) for k, g in guesses.items()}
        rows.append({"game": game, "episode": name} | errors)
        latents[game].append(states.cpu().numpy())
    return pd.DataFrame(rows), health({game: np.concatenate(own) for game, own in latents.items()})
