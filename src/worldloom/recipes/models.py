"""Loading any checkpoint."""

from os import PathLike
from pathlib import Path
from typing import Any

from worldloom.cdlam.bridge import Bridge
from worldloom.data.store.checkpoints import load_one_of
from worldloom.extensions.planted_bias import PLANTED
from worldloom.extensions.reasoner.model import ProgramReasoner
from worldloom.extensions.true_commands import TrueCommands
from worldloom.pipeline.systems import every_model
from worldloom.prm.decoder import Decoder
from worldloom.training.arguments import check_forward
from worldloom.vqa.aloe import Aloe

# Those that no `system` chooses.
FIXED_MODELS = Aloe, ProgramReasoner, *PLANTED.values(), Bridge, TrueCommands, Decoder


def load_model(path: str | PathLike[str], system: type | None = None) -> Any:
    """The trained model in a checkpoint folder, with its `config` and normalisers.

    It is a torch module on the CPU, in evaluation mode, with gradients off. A checkpoint never
    causes an import, so one of your own class needs that class as `system`.
    """
    model = load_one_of(Path(path).expanduser(), *every_model(), *FIXED_MODELS, system=system)
    if model.forward_checks:
        model.register_forward_pre_hook(check_forward, with_kwargs=True)
    return model
