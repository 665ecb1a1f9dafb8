"""How far a model's step and calls on some device are from the CPU's in fp32."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np
import torch
from device_cases import Case, Choice, cases, outputs, seeded
from torch import Tensor

from worldloom.recipes.checking.jobs import Training
from worldloom.training import kernels
from worldloom.training.config import TrainConfig
from worldloom.training.hardware import Hardware
from worldloom.training.layers import Block
from worldloom.training.learner import Learner

REFERENCE = Hardware(device="cpu", precision="fp32")
ROWS = 6
TOLERANCE = {"fp32": 0.01, "bf16": 0.25, "fp16": 0.25}
# A part's error is measured against its own size, or this share of the whole's if that is more.
SMALLEST_PART = {"fp32": 0.01, "bf16": 1, "fp16": 1}
OVERFLOWS = 20  # each halves fp16's scale


@dataclass(frozen=True)
class Difference:
    """The largest relative `error` among the results that were `checked`, and `where` it is."""

    checked: list[str]
    error: float
    where: str


def _arrays(values: Any) -> list[np.ndarray]:
    if isinstance(values, Choice):
        return _arrays(values.values)
    if isinstance(values, list | tuple):
        return [array for value in values for array in _arrays(value)]
    if isinstance(values, Tensor):
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() else values
    return [np.asarray(values)]


def relative_error(found: Any, expected: Any, smallest_part: float = 0) -> float:
    """The worst over two lists of arrays: of the norm, or for labels the share that differ."""
    pairs = list(zip(_arrays(found), _arrays(expected), strict=True))
    if any(a.shape != b.shape or not np.isfinite([a, b]).all() for a, b in pairs):
        return math.inf
    floor = max(1e-12, smallest_part * math.hypot(*(np.linalg.norm(b) for _, b in pairs)))
    return max(
        float(np.linalg.norm(a - b)) / max(floor, float(np.linalg.norm(b)))
        if b.dtype.kind == "f"
        else float(np.mean(a != b))
        for a, b in pairs
    )


@contextmanager
def _the_cpus_noise() -> Iterator[None]:
    """Each kind of device has random numbers of its own."""

    def drawn(sample: Callable[..., Tensor], *shape: Any, device: Any = "cpu", **more: Any) -> Any:
        return sample(*shape, **more).to(device)

    with patch.multiple(torch, rand=partial(drawn, torch.rand), randn=partial(drawn, torch.randn)):
        yield


def _gradients(learner: Learner, batch: tuple[Tensor, ...]) -> tuple[Tensor, list[Tensor]]:
    """The loss and its gradients, once fp16's scale has fallen as it does in the first steps."""
    start = {key: value.clone() for key, value in learner.model.state_dict().items()}
    for _ in range(OVERFLOWS):
        loss = learner.gradients(batch, seed=1)["loss"]
        scale = learner.scaler.get_scale()
        found = [w.grad / scale for w in learner.optimisers.weights if w.grad is not None]
        if not learner.scaler.is_enabled() or all(part.isfinite().all() for part in found):
            break
        learner.update(0)
        learner.model.load_state_dict(start)
    return loss, found


def _step(case: Case, batch: tuple[Tensor, ...], hardware: Hardware) -> dict[str, Any]:
    config = TrainConfig(steps=1, batch_size=ROWS, lr=0.01, optimizer="muon", weight_decay=0.1)
    learner = Learner(seeded(case.make), config, hardware)
    with _the_cpus_noise():
        loss, gradients = _gradients(learner, batch)
    # An optimiser blows up the rounding of a gradient near 0, so each is given the same one.
    weights = learner.optimisers.weights
    before = [weight.detach().clone() for weight in weights]
    torch.manual_seed(2)
    for weight in weights:
        weight.grad = (learner.scaler.get_scale() * torch.randn(weight.shape)).to(weight)
    learner.update(config.lr)
    changes = [weight.detach() - old for weight, old in zip(weights, before, strict=True)]
    return {"loss": loss, "gradients": gradients, "update": changes}


def _free_step(training: Training, hardware: Hardware) -> None:
    """With what cannot be compared: dropout, and the device's own noise. It is cut into pieces."""
    config = TrainConfig(steps=1, batch_size=ROWS, lr=0.01, accumulate=2, checkpointing=True)
    learner = Learner(seeded(training.make), config, hardware)
    for block in learner.model.modules():
        if isinstance(block, Block):
            block.dropout = 0.1
    loss = learner.step(training.batch(ROWS), config.lr)["loss"]
    if not all(part.isfinite().all() for part in (loss, *learner.model.parameters())):
        raise FloatingPointError("a step with dropout and accumulation is not finite")


def _results(case: Case, hardware: Hardware) -> dict[str, Any]:
    torch.manual_seed(1)
    batch = case.training.batch(ROWS) if case.training else ()
    found = _step(case, batch, hardware) if case.training else {}
    device = hardware.torch_device()
    model = seeded(case.make).to(device).eval()
    with torch.no_grad(), hardware.autocast(), _the_cpus_noise():
        found |= dict(outputs(model, batch, device))
    return found


def differences(name: str, hardware: Hardware) -> dict[str, Difference]:
    """By precision: fp32, and the device's own if that is another.

    The CPU stands in for a GPU by leaving its own fast paths.
    """
    case = cases()[name]
    # By default, CUDA rounds the inputs of fp32 convolutions to 10 bits.
    torch.backends.cudnn.allow_tf32 = False
    expected = _results(case, REFERENCE)
    found = {}
    with patch.object(kernels, "ENABLED", False):
        for precision in dict.fromkeys(["fp32", hardware.resolved_precision()]):
            errors = {}
            tried = hardware.model_copy(update={"precision": precision})
            for key, value in _results(case, tried).items():
                # A choice in 16 bits need only be finite.
                other = (
                    value if isinstance(value, Choice) and precision != "fp32" else expected[key]
                )
                errors[key] = relative_error(value, other, SMALLEST_PART[precision])
            where = max(errors, key=errors.__getitem__)
            found[precision] = Difference(list(errors), errors[where], where)
    return found


def check(name: str, hardware: Hardware) -> dict[str, Difference]:
    """The model's `differences`, once it has taken a step as training does."""
    if training := cases()[name].training:
        _free_step(training, hardware)
    return differences(name, hardware)
