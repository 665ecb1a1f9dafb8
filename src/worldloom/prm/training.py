"""Training PRM on random play, in every game at once."""

import torch

from worldloom.prm.config import Arm, PrmConfig
from worldloom.prm.model import Prm
from worldloom.prm.play import Play
from worldloom.training.fine_tuning import start_from
from worldloom.training.loop import Run


def train_prm(arm: Arm, play: Play, run: Run, start: Prm | None = None) -> Prm:
    """A new model, or more training of `start`."""
    torch.manual_seed(run.seed)
    prm = start or Prm(PrmConfig(**arm.model.model_dump(), **play.shape))
    start_from(arm.train, prm)
    run.train(prm, play.windows(arm, "frames"), arm.train)
    return prm
