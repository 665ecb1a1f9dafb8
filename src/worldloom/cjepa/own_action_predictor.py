"""A user's predictor with actions, behind the interface of the built-in ones."""

from typing import Any, Self

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from worldloom.cjepa.action_model import ActionModel, trained_on
from worldloom.cjepa.arms import OwnActionArm
from worldloom.cjepa.config import ActionWindowConfig
from worldloom.cjepa.own_losses import TRIAL_BATCH, own_loss, require_module, try_loss
from worldloom.pipeline.plugins import OwnClass, shape_of
from worldloom.slots.layout import SlotLayout
from worldloom.store.controls import UNSTATED, Controls

PROTOCOL = (
    "An action predictor is a torch module made as Name(slot_dim, action_dim, proprio_dim, "
    "history, **options). Its forward(slots, proprio, actions) takes (B, history, N, D), "
    "(B, history, P) and (B, history, A) to the next slots (B, 1, N, D) and proprioception "
    "(B, 1, P). It may have loss(slots, proprio, actions), which gives a scalar."
)
SIZES = ("slot_dim", "action_dim", "proprio_dim", "history")
INPUTS = ("slots", "proprio", "actions")
USUAL_WIDTH = 128  # a guess at its widest layer, which only sets how many plans it gets at once


class OwnActionConfig(ActionWindowConfig):
    system: str
    options: dict[str, Any]
    num_slots: PositiveInt
    slot_dim: PositiveInt
    encoder_id: str
    by_place: bool
    controls: Controls = UNSTATED


def _trial_inputs(config: OwnActionConfig, frames: int) -> list[Tensor]:
    controls = config.controls
    shapes = (
        (config.num_slots, config.slot_dim),
        (controls.proprio_dim,),
        (controls.action_dim * config.frameskip,),
    )
    return [torch.randn(TRIAL_BATCH, frames, *shape) for shape in shapes]


class OwnActionPredictor(ActionModel):
    """The user's `module` works on normalised inputs, which may be egocentric."""

    model_name = "own_action_predictor"
    config_type = OwnActionConfig
    renamed = ()

    def __init__(self, config: OwnActionConfig, own: OwnClass) -> None:
        super().__init__(config)
        require_module(own, INPUTS, INPUTS)
        self.own = own
        sizes = config.slot_dim, self.block_dim, self.proprio_dim, config.history
        self.module = own.make(dict(zip(SIZES, sizes, strict=True)), config.options)
        # This call also gives lazy layers their weights.
        with own.trying("forward(slots, proprio, actions)"), torch.no_grad():
            self.eval().advance(*_trial_inputs(config, config.history))

    @classmethod
    def build(cls, config: OwnActionConfig, system: type | None) -> Self:
        return cls(config, OwnClass.given(system, config.system, PROTOCOL))

    @property
    def widest(self) -> int:
        return max(USUAL_WIDTH, int(self.config.slot_dim))

    def advance(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Either output may leave out its axis of one frame."""
        found = self.module(slots.contiguous(), proprio.contiguous(), actions.contiguous())
        if not (isinstance(found, tuple | list) and len(found) == 2):
            raise self.own.refusal(f"gives {shape_of(found)}, and not slots and proprioception")
        for output, given in zip(found, (slots, proprio), strict=True):
            fitting = given[:, -1:].shape, given[:, -1].shape
            if not isinstance(output, Tensor) or output.shape not in fitting:
                raise self.own.refusal(f"gives {shape_of(output)}, and not {tuple(fitting[0])}")
        return found[0].float().reshape_as(slots[:, -1:]), found[1].float().flatten(1)

    def total_loss(self, *windows: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        if hasattr(self.module, "loss"):
            return own_loss(self.own, self.module.loss(*windows))
        return super().total_loss(*windows)

    def loss_terms(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> dict[str, Tensor]:
        found = self.advance(slots[:, :-1], proprio[:, :-1], actions[:, :-1])
        return {
            "future": F.mse_loss(found[0], slots[:, -1:]),
            "proprio": F.mse_loss(found[1], proprio[:, -1]),
        }


def new_action_predictor(
    arm: OwnActionArm, layout: SlotLayout, encoder_id: str, controls: Controls
) -> OwnActionPredictor:
    shape = trained_on(arm, layout, encoder_id, controls)
    shape["num_slots"] = layout.num_slots
    config = OwnActionConfig(**shape, system=arm.system, options=arm.options)
    return OwnActionPredictor(config, OwnClass.named(arm.system, PROTOCOL))


def check_action_predictor(arm: OwnActionArm, layout: SlotLayout, controls: Controls) -> None:
    """Where the slots' sizes are not yet known, only its signatures can be checked."""
    own = OwnClass.named(arm.system, PROTOCOL)
    require_module(own, INPUTS, INPUTS)
    own.bound(dict.fromkeys(SIZES), arm.options)
    if layout.num_slots and layout.slot_dim:
        predictor = new_action_predictor(arm, layout, "", controls)
        try_loss(own, predictor, *_trial_inputs(predictor.config, arm.predictor.history + 1))
