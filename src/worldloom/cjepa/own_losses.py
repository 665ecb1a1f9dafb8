"""What the wrappers of a user's two kinds of predictor share."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from worldloom.pipeline.plugins import OwnClass, shape_of

TRIAL_BATCH = 3


def require_module(own: OwnClass, inputs: tuple[str, ...], windows: tuple[str, ...]) -> None:
    """The `inputs` name the arguments of its `forward`, and the `windows` those of its `loss`."""
    if not issubclass(own.cls, nn.Module):
        raise own.refusal("is not a torch.nn.Module")
    own.require_method("forward", *inputs)
    own.require_method("loss", *windows, optional=True)


def own_loss(own: OwnClass, found: Any) -> tuple[Tensor, dict[str, Tensor]]:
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
