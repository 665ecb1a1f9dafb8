"""Training a user's world model of games."""

import torch

from worldloom.prm.config import OwnArm
from worldloom.prm.play import Play
from worldloom.recipes.prm.own_model import OwnGameModel, new_model
from worldloom.training.fine_tuning import start_from
from worldloom.training.loop import Run


def train_own(arm: OwnArm, play: Play, run: Run) -> OwnGameModel:
    """One without a `loss` was trained elsewhere, and is only scored."""
    torch.manual_seed(run.seed)
    model = new_model(arm, play.shape)
    start_from(arm.train, model)
    if not model.learns:
        model.requires_grad_(False)
    run.train(model, play.windows(arm, "frames"), arm.train)
    return model
