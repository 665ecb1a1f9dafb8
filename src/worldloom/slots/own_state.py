"""What a user's encoder has learned, as tensors. Nothing is pickled.

A key is the kind of value, a dot, and the attribute's path.
"""

import ast
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_TORCH_ATTRIBUTES = set(vars(nn.Module()))


def _literal(value: object) -> Tensor | None:
    with suppress(ValueError, SyntaxError):
        ast.literal_eval(repr(value))
        return torch.tensor(list(repr(value).encode()), dtype=torch.uint8)
    return None


def state_of(holder: Any) -> dict[str, Tensor]:
    """Its torch weights, and its attributes that are tensors, arrays, modules or plain values."""
    state: dict[str, Tensor] = {}
    if isinstance(holder, nn.Module):
        state = {f"weight.{key}": tensor for key, tensor in holder.state_dict().items()}
    for name, value in getattr(holder, "__dict__", {}).items():
        if name in _TORCH_ATTRIBUTES and isinstance(holder, nn.Module):
            continue
        if isinstance(value, nn.Module):
            state |= {f"weight.{name}.{key}": tensor for key, tensor in value.state_dict().items()}
        elif isinstance(value, Tensor):
            state[f"tensor.{name}"] = value.detach()
        elif isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            state[f"array.{name}"] = torch.from_numpy(np.array(value))
        elif (literal := _literal(value)) is not None:
            state[f"literal.{name}"] = literal
    return state


def restore_state(holder: Any, state: dict[str, Tensor]) -> None:
    """Onto a newly made `holder`. Fitting may have changed a tensor's shape, or added it."""
    for key, tensor in state.items():
        kind, *parents, name = key.split(".")
        owner = holder
        for parent in parents:
            owner = getattr(owner, parent)
        present = getattr(owner, name, None)
        if kind == "literal":
            setattr(owner, name, ast.literal_eval(tensor.numpy().tobytes().decode()))
        elif kind == "array":
            setattr(owner, name, tensor.numpy().copy()[()])
        elif isinstance(present, Tensor):
            present.data = tensor.to(present.device, copy=True)
        elif kind == "weight":
            vars(owner).pop(name, None)
            owner._parameters.pop(name, None)
            owner.register_buffer(name, tensor.clone())
        else:
            setattr(owner, name, tensor.clone())
