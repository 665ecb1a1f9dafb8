"""The one place where a caller's arguments to a loaded model are converted and checked.

Inside the pipeline the models are called directly, on tensors that are known to fit.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from worldloom.cdlam.acwm import Acwm
from worldloom.cdlam.bridge import Bridge, TrueCommands
from worldloom.cdlam.lam import Lam
from worldloom.cjepa.action_model import ActionModel
from worldloom.cjepa.aloe import Aloe
from worldloom.cjepa.predictor import SlotPredictor
from worldloom.cjepa.reasoner import ProgramReasoner
from worldloom.pipeline.arrays import as_array
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import MAX_SIDE
from worldloom.prm.decoder import Decoder
from worldloom.prm.model import Prm
from worldloom.slots.encoder import SavedEncoder
from worldloom.slots.geometry import GEOMETRY
from worldloom.slots.savi.encoder import Savi
from worldloom.slots.videosaur.encoder import SlotEncoder
from worldloom.store.sequences import LazySequence

# An axis is a length, or a name that stands for any above 0. A leading "..." is any more axes.
Shape = tuple[int | str, ...]
Check = Callable[[Any, str], Any]  # from an argument and its name, to what the model is given


def _require_shape(found: tuple[int, ...], shape: Shape, name: str, kind: str = "") -> None:
    fixed = shape[1:] if shape[0] == "..." else shape
    last = found[-len(fixed) :] if shape[0] == "..." else found
    if len(last) != len(fixed) or any(
        length != axis if isinstance(axis, int) else length == 0
        for length, axis in zip(last, fixed, strict=True)
    ):
        raise WorldloomError(f"{name} must be ({', '.join(map(str, shape))}){kind}, not {found}")


@dataclass(frozen=True)
class _Frames:
    leading: Shape

    def __call__(self, value: Any, name: str) -> Any:
        is_stored = isinstance(value, LazySequence)  # it may be larger than memory
        frames = value if is_stored else np.require(as_array(value, name), requirements=["C", "W"])
        _require_shape(frames.shape, (*self.leading, "H", "W", 3), name, " uint8")
        if frames.dtype != np.uint8:
            raise WorldloomError(f"{name} must be uint8, from 0 to 255, not {frames.dtype}")
        return frames


@dataclass(frozen=True)
class _Floats:
    """A tensor as the model's own are. With `keeps_graph`, gradients still reach the caller's."""

    model: nn.Module
    shape: Shape
    keeps_graph: bool = False
    least_width: int = 0

    def __call__(self, value: Any, name: str) -> Tensor:
        if not isinstance(value, Tensor):
            value = torch.from_numpy(np.array(as_array(value, name), np.float32))
        _require_shape(tuple(value.shape), self.shape, name)
        if value.shape[-1] < self.least_width:
            raise WorldloomError(f"{name} must be at least {self.least_width} wide")
        own = (*self.model.parameters(), *self.model.buffers(), torch.empty(0))
        like = next(tensor for tensor in own if tensor.is_floating_point())
        value = (value if self.keeps_graph else value.detach()).to(like)
        if not value.isfinite().all():
            at = tuple((~value.isfinite()).nonzero()[0].tolist())
            raise WorldloomError(f"{name} must be finite, and is NaN, masked or infinite at {at}")
        return value


def _text(value: Any, name: str) -> str:
    if not isinstance(value, str | None) or (name != "choice" and not (value or "").strip()):
        raise WorldloomError(f"{name} must be text, not {value!r}")
    return value or ""


def _size(value: Any, name: str) -> tuple[int, ...]:
    sides = as_array(value, name)
    if sides.shape != (2,) or sides.dtype.kind == "f" or not all(0 < s <= MAX_SIDE for s in sides):
        raise WorldloomError(f"{name} must be a height and a width, up to {MAX_SIDE}, not {value}")
    return tuple(sides.tolist())


def _count(value: Any, name: str) -> int:
    count = as_array(value, name)
    if count.ndim or count.dtype.kind == "f" or count < 0:
        raise WorldloomError(f"{name} must be a whole number from 0 up, not {value!r}")
    return int(count)


def _copied(value: Any, name: str) -> np.ndarray:
    return as_array(value, name).copy()


def _encoder_checks(model: SavedEncoder) -> dict[str, dict[str, Check]]:
    width: int | str = "D"
    if isinstance(model, Savi):
        width = model.config.slot_dim
    elif isinstance(model, SlotEncoder):
        width = model.config.model.slot_dim
    slots = _Floats(model, ("T", "N", width), least_width=GEOMETRY * model.has_geometry)
    video: dict[str, Check] = {"frames": _Frames(("T",))}
    return {"encode": video, "labels": video, "segment": {"slots": slots, "size": _size}}


def _checks(model: nn.Module) -> Mapping[str, Mapping[str, Check]]:
    """By public method, and then by argument."""
    config: Any = model.config

    def floats(*shape: int | str) -> Check:
        return _Floats(model, shape)

    def differentiable(*shape: int | str) -> Check:
        return _Floats(model, shape, keeps_graph=True)

    match model:
        case SavedEncoder():
            return _encoder_checks(model)
        case SlotPredictor():
            return {
                "forward": {"history": differentiable("B", config.history, "N", config.slot_dim)},
                "rollout": {"slots": floats("...", "T", "N", config.slot_dim), "frames": _count},
            }
        case ActionModel():  # it compares the three shapes itself
            slots = differentiable("B", "history", "N", "D")
            rows = differentiable("B", "history", "width")
            return {"forward": {"slots": slots, "proprio": rows, "actions": rows}}
        case Aloe() | ProgramReasoner():
            slots = floats(
                "T", config.num_slots if isinstance(model, Aloe) else "N", config.slot_dim
            )
            return {"answer": {"slots": slots, "question": _text, "choice": _text}}
        case Lam():
            return {"encode": {"frames": _Frames(("T",))}}
        case Acwm():
            return {"rollout": {"frame": _Frames(("...",)), "latents": floats("...", "T", "Z")}}
        case Bridge() | TrueCommands():
            commands = differentiable("...", "A")
            return {
                "forward": {"commands": commands},
                "estimate": {"latents": floats("...", "Z")},
                "commands_from": {"actions": floats("T", "A")},
            }
        case Prm():
            frames = _Frames(("...",))
            return {"encode": {"frames": frames}, "rollout": {"frame": frames, "actions": _copied}}
        case Decoder():
            return {"decode": {"latents": floats("...", config.latent_dim), "game": _text}}
    return {}


class _Checked:
    """A method with its checks. It is no closure, so that a copy of the model calls the copy."""

    def __init__(self, model: nn.Module, method: str, checks: Mapping[str, Check]) -> None:
        self._model = model
        self._method = method
        self._checks = checks
        self.__doc__ = getattr(type(model), method).__doc__

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        method = getattr(type(self._model), self._method).__get__(self._model)
        given = inspect.signature(method).bind(*arguments, **named).arguments
        for name, check in self._checks.items():
            if name in given:
                given[name] = check(given[name], name)
        return method(**given)


def with_checks(model: nn.Module) -> nn.Module:
    for method, checks in _checks(model).items():
        if hasattr(model, method):
            setattr(model, method, _Checked(model, method, checks))
    return model
