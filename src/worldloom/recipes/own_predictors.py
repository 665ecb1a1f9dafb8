"""A user's predictor, with or without actions, behind the interface of the built-in ones."""

from collections.abc import Mapping
from typing import Any, Self

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from worldloom.data.store.controls import Controls
from worldloom.encoders.config import SlotLayout
from worldloom.pipeline.plugins import OwnClass, shape_of
from worldloom.predictors.actions import ActionModel
from worldloom.predictors.base import SlotPredictor, Terms
from worldloom.predictors.config import (
    ActionWindowConfig,
    OnSlots,
    OwnActionArm,
    OwnSlotArm,
    TrainedOn,
    WindowConfig,
)

TRIAL_BATCH = 3

PROTOCOL = (
    "A predictor is a torch module made as Name(slot_dim, history, future, **options), whose "
    "forward(history) takes slots (B, history, N, D) to (B, future, N, D). It may have "
    "loss(window), which gives a scalar."
)
SIZES = ("slot_dim", "history", "future")

ACTION_PROTOCOL = (
    "An action predictor is a torch module made as Name(slot_dim, action_dim, proprio_dim, "
    "history, **options). Its forward(slots, proprio, actions) takes (B, history, N, D), "
    "(B, history, P) and (B, history, A) to the next slots (B, 1, N, D) and proprioception "
    "(B, 1, P), or to the slots alone. It may have loss(slots, proprio, actions), which gives "
    "a scalar."
)
ACTION_SIZES = ("slot_dim", "action_dim", "proprio_dim", "history")
INPUTS = ("slots", "proprio", "actions")
USUAL_WIDTH = 128  # a guess at its widest layer, which only sets how many plans it gets at once


def require_module(own: OwnClass, inputs: tuple[str, ...], windows: tuple[str, ...]) -> None:
    """The `inputs` name the arguments of its `forward`, and the `windows` those of its `loss`."""
    if not issubclass(own.cls, nn.Module):
        raise own.refusal("is not a torch.nn.Module")
    own.require_method("forward", *inputs)
    own.require_method("loss", *windows, optional=True)


def own_loss(own: OwnClass, found: Any) -> tuple[Tensor, Terms]:
    """What a user's `loss` returned: a scalar, or that and a dict of scalars to log."""
    loss, logs = found if isinstance(found, tuple) and len(found) == 2 else (found, {})
    if not (isinstance(loss, Tensor) and loss.numel() == 1 and isinstance(logs, Mapping)):
        raise own.refusal(f"gives {shape_of(loss)} as its loss, and not a scalar tensor")
    terms = {
        str(name): torch.as_tensor(value, device=loss.device).detach().float().mean()
        for name, value in logs.items()
        if name != "loss"
    }
    return loss.reshape(()), terms


def try_loss(own: OwnClass, model: Any, *batch: Tensor) -> None:
    """One training step's loss and gradients."""
    with own.trying("its loss"):
        loss = model.train().loss(*batch)[0]
        if any(weight.requires_grad for weight in model.parameters()):
            loss.backward()


class OwnPredictorConfig(WindowConfig, OnSlots):
    system: str
    options: dict[str, Any]
    num_slots: PositiveInt


class OwnPredictor(SlotPredictor):
    """The user's `module` works on normalised slots, and always on `num_slots` of them."""

    model_name = "own_predictor"
    config_type = OwnPredictorConfig

    def __init__(self, config: OwnPredictorConfig, own: OwnClass) -> None:
        super().__init__(config)
        require_module(own, ("history",), ("window",))
        self.own = own
        self.module = own.make({size: getattr(config, size) for size in SIZES}, config.options)
        # This call also gives lazy layers their weights.
        history = torch.randn(TRIAL_BATCH, config.history, config.num_slots, config.slot_dim)
        with own.trying(f"forward(history) on {tuple(history.shape)}"), torch.no_grad():
            self.eval()._future(history)

    @classmethod
    def build(cls, config: OwnPredictorConfig, system: type | None) -> Self:
        return cls(config, OwnClass.given(system, config.system, PROTOCOL))

    def _future(self, history: Tensor) -> Tensor:
        future = self.module(history)
        wanted = (len(history), self.config.future, *history.shape[2:])
        if not isinstance(future, Tensor) or future.shape != wanted:
            raise self.own.refusal(
                f"gives {shape_of(future)} for a history {tuple(history.shape)}, and not {wanted}"
            )
        return future.float()

    def forward(self, history: Tensor, masked: Tensor | None = None) -> Tensor:
        """A `masked` slot is given its first frame's value, and a missing one is empty."""
        if masked is not None:
            history = torch.where(masked[..., None], history[:, :1], history)
        count = history.shape[2]
        history = F.pad(history, (0, 0, 0, max(0, self.config.num_slots - count)))
        return self.normaliser.restore(self._future(self.normaliser(history)))[:, :, :count]

    def future_and_loss(self, window: Tensor) -> tuple[Tensor, Tensor, Terms]:
        history, true = self.normaliser(window).split([self.config.history, self.config.future], 1)
        future = self._future(history.contiguous())
        loss = self.loss(window)[0] if hasattr(self.module, "loss") else F.mse_loss(future, true)
        return future, loss, {"future": loss}

    def loss(self, window: Tensor) -> tuple[Tensor, Terms]:
        if hasattr(self.module, "loss"):
            return own_loss(self.own, self.module.loss(self.normaliser(window)))
        return super().loss(window)


def new_predictor(arm: OwnSlotArm, layout: SlotLayout) -> OwnPredictor:
    shape: dict[str, Any] = arm.predictor.model_dump() | arm.model_dump(
        include={"system", "options"}
    )
    shape |= {"num_slots": layout.num_slots, "slot_dim": layout.slot_dim}
    return OwnPredictor(OwnPredictorConfig(**shape), OwnClass.named(arm.system, PROTOCOL))


def check_predictor(arm: OwnSlotArm, layout: SlotLayout) -> None:
    """Where the slots' sizes are not yet known, only its signatures can be checked."""
    own = OwnClass.named(arm.system, PROTOCOL)
    require_module(own, ("history",), ("window",))
    own.bound(dict.fromkeys(SIZES), arm.options)
    if layout.num_slots and layout.slot_dim:
        frames = arm.predictor.history + arm.predictor.future
        window = torch.randn(TRIAL_BATCH, frames, layout.num_slots, layout.slot_dim)
        try_loss(own, new_predictor(arm, layout), window)


class OwnActionConfig(ActionWindowConfig, TrainedOn):
    system: str
    options: dict[str, Any]
    num_slots: PositiveInt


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
    short_histories = False

    def __init__(self, config: OwnActionConfig, own: OwnClass) -> None:
        super().__init__(config)
        require_module(own, INPUTS, INPUTS)
        self.own = own
        sizes = config.slot_dim, self.block_dim, self.proprio_dim, config.history
        self.module = own.make(dict(zip(ACTION_SIZES, sizes, strict=True)), config.options)
        # This call also gives lazy layers their weights.
        with own.trying("forward(slots, proprio, actions)"), torch.no_grad():
            self.eval().advance(*_trial_inputs(config, config.history))

    @classmethod
    def build(cls, config: OwnActionConfig, system: type | None) -> Self:
        return cls(config, OwnClass.given(system, config.system, ACTION_PROTOCOL))

    @property
    def widest(self) -> int:
        return max(USUAL_WIDTH, int(self.config.slot_dim))

    def advance(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        """Either output may leave out its axis of one frame."""
        found = self.module(slots.contiguous(), proprio.contiguous(), actions.contiguous())
        if isinstance(found, Tensor):  # it predicts no proprioception, which then stays as it is
            found = found, proprio[:, -1]
        if not (isinstance(found, tuple | list) and len(found) == 2):
            raise self.own.refusal(f"gives {shape_of(found)}, and not slots and proprioception")
        for output, given in zip(found, (slots, proprio), strict=True):
            fitting = given[:, -1:].shape, given[:, -1].shape
            if not isinstance(output, Tensor) or output.shape not in fitting:
                raise self.own.refusal(f"gives {shape_of(output)}, and not {tuple(fitting[0])}")
        return found[0].float().reshape_as(slots[:, -1:]), found[1].float().flatten(1)

    def normalised_loss(
        self, slots: Tensor, proprio: Tensor, actions: Tensor
    ) -> tuple[Tensor, Terms]:
        if hasattr(self.module, "loss"):
            return own_loss(self.own, self.module.loss(slots, proprio, actions))
        found = self.advance(slots[:, :-1], proprio[:, :-1], actions[:, :-1])
        terms = {
            "future": F.mse_loss(found[0], slots[:, -1:]),
            "proprio": F.mse_loss(found[1], proprio[:, -1]),
        }
        return terms["future"] + terms["proprio"], terms


def new_action_predictor(
    arm: OwnActionArm, layout: SlotLayout, encoder_id: str, controls: Controls
) -> OwnActionPredictor:
    shape: dict[str, Any] = arm.model_settings(layout, encoder_id, controls) | {
        "num_slots": layout.num_slots
    }
    config = OwnActionConfig(**shape, system=arm.system, options=arm.options)
    return OwnActionPredictor(config, OwnClass.named(arm.system, ACTION_PROTOCOL))


def check_action_predictor(arm: OwnActionArm, layout: SlotLayout, controls: Controls) -> None:
    """Where the slots' sizes are not yet known, only its signatures can be checked."""
    own = OwnClass.named(arm.system, ACTION_PROTOCOL)
    require_module(own, INPUTS, INPUTS)
    own.bound(dict.fromkeys(ACTION_SIZES), arm.options)
    if layout.num_slots and layout.slot_dim:
        predictor = new_action_predictor(arm, layout, "", controls)
        try_loss(own, predictor, *_trial_inputs(predictor.config, arm.predictor.history + 1))
