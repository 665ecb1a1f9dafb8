"""PRM or its baseline, whichever a checkpoint holds."""

from pathlib import Path

from worldloom.prm.model import Prm
from worldloom.prm.rssm import RssmPerGame
from worldloom.store.checkpoints import load_one_of

WorldModel = Prm | RssmPerGame


def load_world_model(path: Path) -> WorldModel:
    return load_one_of(path, Prm, RssmPerGame)
