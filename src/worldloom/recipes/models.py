"""Loading any checkpoint."""

from os import PathLike
from pathlib import Path
from typing import Any

from worldloom.cdlam.acwm import Acwm
from worldloom.cdlam.bridge import Bridge, TrueCommands
from worldloom.cdlam.lam import Lam
from worldloom.cjepa.aloe import Aloe
from worldloom.cjepa.reasoner import ProgramReasoner
from worldloom.pipeline.systems import every_model
from worldloom.prm.decoder import Decoder
from worldloom.recipes.boundary import with_checks
from worldloom.store.checkpoints import load_one_of

# Those that no `system` chooses.
FIXED_MODELS = Aloe, ProgramReasoner, Lam, Acwm, Bridge, TrueCommands, Decoder


def load_model(path: str | PathLike[str], system: type | None = None) -> Any:
    """The trained model in a checkpoint folder, with its `config` and normalisers.

    It is a torch module on the CPU, in evaluation mode, with gradients off. A checkpoint never
    causes an import, so one of your own class needs that class as `system`.
    """
    model = load_one_of(Path(path).expanduser(), *every_model(), *FIXED_MODELS, system=system)
    return with_checks(model)
