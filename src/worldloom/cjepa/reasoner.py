"""Answering a question by running its program on what probes read from slots.

Predictive questions are answered by rolling the slots forward, and counterfactual ones by taking an
object out and rolling again. So, unlike ALOE's, these answers depend on the predictor.
"""

from typing import Any, Self

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from worldloom.cjepa.imagination import imagine_without
from worldloom.cjepa.parser import ProgramParser
from worldloom.cjepa.parser_config import SavedParserConfig
from worldloom.cjepa.predictor import SlotPredictor
from worldloom.cjepa.probes import SceneProbes
from worldloom.pipeline.params import Section
from worldloom.pipeline.systems import every_model
from worldloom.programs import executor
from worldloom.programs.grammar import needs_counterfactual, needs_rollout
from worldloom.programs.scene import Scene
from worldloom.slots.geometry import is_present
from worldloom.store.checkpoints import SavedModel


class HeldPredictor(Section):
    model: str
    config: dict[str, Any]


class SavedReasonerConfig(Section):
    slot_dim: PositiveInt
    probe_width: PositiveInt
    horizon: PositiveInt
    diverting_chance: float
    parser: SavedParserConfig
    predictor: HeldPredictor | None


class ProgramReasoner(SavedModel):
    """With no predictor it is the control, which knows the observed collisions alone."""

    model_name = "program_reasoner"
    config_type = SavedReasonerConfig

    def __init__(self, config: SavedReasonerConfig) -> None:
        super().__init__()
        self.config: SavedReasonerConfig = config
        self.probes = SceneProbes(config.slot_dim, config.probe_width)
        self.parser = ProgramParser(config.parser)
        self.predictor: SlotPredictor | None = None

    @classmethod
    def build(cls, config: SavedReasonerConfig, system: type | None) -> Self:
        reasoner = cls(config)
        if held := config.predictor:
            kind = {kind.model_name: kind for kind in every_model("reason.arms")}[held.model]
            reasoner.predictor = kind.build(kind.config_type(**held.config), system)
        return reasoner

    def imagine_with(self, predictor: SlotPredictor) -> None:
        self.predictor = predictor
        held = HeldPredictor(model=predictor.model_name, config=predictor.config.model_dump())
        self.config = self.config.model_copy(update={"predictor": held})

    @torch.no_grad()
    def scenes(self, videos: np.ndarray, imagine: bool = True) -> list[Scene]:
        """What is read from, and imagined of, videos' slots (B, T, N, D).

        Without imagining, nothing more happens, and a removal changes no other collision.
        """
        collisions = self.probes.find_collisions(videos)
        rows, slots = np.nonzero(is_present(videos).any(1))
        without = collisions[rows]
        if imagine and self.predictor and len(rows):
            horizon = self.config.horizon
            without = self.probes.find_collisions(
                imagine_without(
                    self.predictor,
                    self.probes,
                    videos[rows],
                    without,
                    slots,
                    horizon,
                    self.config.diverting_chance,
                )
            )
            futures = self.predictor.rollout(videos, horizon).cpu().numpy()
            ahead = self.probes.find_collisions(np.concatenate([videos, futures], 1))
            collisions = np.concatenate([collisions, ahead[:, videos.shape[1] :]], 1)
        cases = np.arange(len(rows))
        without[cases, :, slots] = without[cases, :, :, slots] = False
        removals: list[dict[int, np.ndarray]] = [{} for _ in videos]
        for row, slot, found in zip(rows, slots, without, strict=True):
            removals[row][int(slot)] = found
        return [
            self.probes.read_scene(video, found, by_slot.__getitem__)
            for video, found, by_slot in zip(videos, collisions, removals, strict=True)
        ]

    def answer(self, slots: Tensor | np.ndarray, question: str, choice: str = "") -> str:
        """Answer about a video's slots (T, N, D), or judge `choice` "correct" or "wrong"."""
        video = torch.as_tensor(slots).float().cpu().numpy()
        ((program, choice_program),) = self.parser.parse_rows([question], [choice])
        imagine = needs_rollout(program) or needs_counterfactual(program)
        return executor.answer(self.scenes(video[None], imagine)[0], program, choice_program)
