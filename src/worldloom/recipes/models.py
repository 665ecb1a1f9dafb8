"""Loading any checkpoint."""

from os import PathLike
from pathlib import Path
from typing import Any

from worldloom.cdlam.acwm import Acwm
from worldloom.cdlam.bridge import Bridge
from worldloom.cdlam.lam import Lam
from worldloom.cjepa.action_predictor import ActionPredictor
from worldloom.cjepa.aloe import Aloe
from worldloom.cjepa.autoregressive import Autoregressive
from worldloom.cjepa.dino_wm import DinoWm
from worldloom.cjepa.predictor import Predictor
from worldloom.cjepa.reasoner import ProgramReasoner
from worldloom.cjepa.relational import RelationalPredictor
from worldloom.prm.decoder import Decoder
from worldloom.prm.model import Prm
from worldloom.prm.rssm import RssmPerGame
from worldloom.slots.colour_slots import ColourSlots
from worldloom.slots.patch_tokens import PatchTokens
from worldloom.slots.refined.encoder import RefinedSlots
from worldloom.slots.sam2_objects.encoder import Sam2Objects
from worldloom.slots.savi.encoder import Savi
from worldloom.slots.videosaur.encoder import SlotEncoder
from worldloom.store.checkpoints import SavedModel, load_one_of

MODELS: tuple[type[SavedModel], ...] = (
    SlotEncoder,
    RefinedSlots,
    Sam2Objects,
    Savi,
    ColourSlots,
    PatchTokens,
    Predictor,
    RelationalPredictor,
    ActionPredictor,
    Autoregressive,
    DinoWm,
    Aloe,
    ProgramReasoner,
    Lam,
    Acwm,
    Bridge,
    Prm,
    RssmPerGame,
    Decoder,
)


def load_model(path: str | PathLike[str]) -> Any:
    """The trained model in a checkpoint folder, with its `config` and normalisers.

    It is a torch module on the CPU, in evaluation mode, with gradients off.
    """
    return load_one_of(Path(path).expanduser(), *MODELS)
