"""A user's predictor, behind the interface of the built-in ones."""

from typing import Any, Self

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from worldloom.cjepa.arms import OwnSlotArm
from worldloom.cjepa.config import WindowConfig
from worldloom.cjepa.own_losses import TRIAL_BATCH, own_loss, require_module, try_loss
from worldloom.cjepa.predictor import SlotPredictor
from worldloom.pipeline.plugins import OwnClass, shape_of
from worldloom.slots.layout import SlotLayout

PROTOCOL = (
    "A predictor is a torch module made as Name(slot_dim, history, future, **options), whose "
    "forward(history) takes slots (B, history, N, D) to (B, future, N, D). It may have "
    "loss(window), which gives a scalar."
)
SIZES = ("slot_dim", "history", "future")


class OwnPredictorConfig(WindowConfig):
    system: str
    options: dict[str, Any]
    num_slots: PositiveInt
    slot_dim: PositiveInt


class OwnPredictor(SlotPredictor):
    """The user's `module` works on normalised slots, and always on `num_slots` of them."""

    model_name = "own_predictor"
    config_type = OwnPredictorConfig
    renamed = ()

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

    def loss_terms(self, window: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        history, true = self.normaliser(window).split([self.config.history, self.config.future], 1)
        future = self._future(history.contiguous())
        if hasattr(self.module, "loss"):
            return future, {"future": self.loss(window)[0]}
        return future, {"future": F.mse_loss(future, true)}

    def loss(self, window: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        if hasattr(self.module, "loss"):
            return own_loss(self.own, self.module.loss(self.normaliser(window)))
        return super().loss(window)


def new_predictor(arm: OwnSlotArm, layout: SlotLayout) -> OwnPredictor:
    shape = arm.predictor.model_dump() | arm.model_dump(include={"system", "options"})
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
