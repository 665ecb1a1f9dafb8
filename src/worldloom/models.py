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
from worldloom.perception.colour_slots import ColourSlots
from worldloom.perception.patch_tokens import PatchTokens
from worldloom.perception.refined_slots import RefinedSlots
from worldloom.perception.sam2_objects import Sam2Objects
from worldloom.perception.savi import Savi
from worldloom.perception.slot_encoder import SlotEncoder
from worldloom.prm.decoder import Decoder
from worldloom.prm.model import Prm
from worldloom.prm.rssm import RssmPerGame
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
