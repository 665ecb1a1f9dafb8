"""Converting and checking a caller's arguments to a model's public methods."""

import inspect
from collections.abc import Callable, Mapping
from functools import wraps
from operator import attrgetter
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from worldloom.data.store.sequences import LazySequence
from worldloom.pipeline.arrays import as_array
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import MAX_SIDE

# An axis is a length, the model's attribute that holds one ("config.slot_dim"), or a name that
# stands for any above 0. A leading "..." is any more axes.
Axis = int | str
Check = Callable[[Any, Any, str], Any]  # converts a model's argument of that name
Result = TypeVar("Result")


def _require_shape(
    model: Any, found: tuple[int, ...], axes: tuple[Axis, ...], name: str, kind: str = ""
) -> None:
    shape = [attrgetter(str(a))(model) if str(a).startswith("config.") else a for a in axes]
    fixed = shape[1:] if shape[0] == "..." else shape
    last = found[-len(fixed) :] if shape[0] == "..." else found
    if len(last) != len(fixed) or any(
        length != axis if isinstance(axis, int) else length == 0
        for length, axis in zip(last, fixed, strict=True)
    ):
        raise WorldloomError(f"{name} must be ({', '.join(map(str, shape))}){kind}, not {found}")


def rgb(*leading: Axis) -> Check:
    """Frames (*leading, H, W, 3) uint8, as NumPy's. Stored ones stay on disk."""

    def check(model: Any, value: Any, name: str) -> Any:
        is_stored = isinstance(value, LazySequence)
        frames = value if is_stored else np.require(as_array(value, name), requirements=["C", "W"])
        _require_shape(model, frames.shape, (*leading, "H", "W", 3), name, " uint8")
        if frames.dtype != np.uint8:
            raise WorldloomError(f"{name} must be uint8, from 0 to 255, not {frames.dtype}")
        return frames

    return check


def floats(*shape: Axis) -> Check:
    """A finite tensor of the model's own type and device. Gradients still reach the caller's."""

    def check(model: nn.Module, value: Any, name: str) -> Tensor:
        if not isinstance(value, Tensor):
            value = torch.from_numpy(np.array(as_array(value, name), np.float32))
        _require_shape(model, tuple(value.shape), shape, name)
        own = (*model.parameters(), *model.buffers(), torch.empty(0))
        value = value.to(next(tensor for tensor in own if tensor.is_floating_point()))
        value = value if torch.is_grad_enabled() else value.detach()
        if not value.isfinite().all():
            at = tuple((~value.isfinite()).nonzero()[0].tolist())
            raise WorldloomError(f"{name} must be finite, and is NaN, masked or infinite at {at}")
        return value

    return check


def text(_: Any, value: Any, name: str) -> str:
    """Only a `choice` may be missing."""
    if not isinstance(value, str | None) or (name != "choice" and not (value or "").strip()):
        raise WorldloomError(f"{name} must be text, not {value!r}")
    return value or ""


def frame_size(_: Any, value: Any, name: str) -> tuple[int, ...]:
    sides = as_array(value, name)
    if sides.shape != (2,) or sides.dtype.kind == "f" or not all(0 < s <= MAX_SIDE for s in sides):
        raise WorldloomError(f"{name} must be a height and a width, up to {MAX_SIDE}, not {value}")
    return tuple(sides.tolist())


def count(_: Any, value: Any, name: str) -> int:
    number = as_array(value, name)
    if number.ndim or number.dtype.kind == "f" or number < 0:
        raise WorldloomError(f"{name} must be a whole number from 0 up, not {value!r}")
    return int(number)


def numbers(_: Any, value: Any, name: str) -> np.ndarray:
    return as_array(value, name).copy()


def _converted(
    method: Callable[..., Any], checks: Mapping[str, Check], model: Any, *given: Any, **named: Any
) -> dict[str, Any]:
    _, *bound = inspect.signature(method).bind(model, *given, **named).arguments.items()
    return {n: checks[n](model, value, n) if n in checks else value for n, value in bound}


def checked(**checks: Check) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """For a public method, by its arguments' names. It goes below any `torch.no_grad`."""

    def decorate(method: Callable[..., Result]) -> Callable[..., Result]:
        @wraps(method)
        def call(model: Any, *given: Any, **named: Any) -> Result:
            return method(model, **_converted(method, checks, model, *given, **named))

        return call

    return decorate


def check_forward(
    model: Any, given: tuple[Any, ...], named: dict[str, Any]
) -> tuple[tuple[()], dict[str, Any]]:
    """A forward pre-hook, by the model's `forward_checks`. Training and planning go without it,
    since a check waits for the GPU."""
    return (), _converted(type(model).forward, model.forward_checks, model, *given, **named)
