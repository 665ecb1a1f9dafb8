"""One model's memory and time. Each is measured in a process of its own, which it may outgrow."""

import math
import resource
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import psutil
import torch
from torch import Tensor, nn

from worldloom.recipes.checking.jobs import Extraction, Training
from worldloom.training.cache import memory_quota
from worldloom.training.hardware import Hardware
from worldloom.training.learner import Learner

STORED_BYTES = 4  # of a weight
BYTES_A_WEIGHT = 4 * STORED_BYTES  # in training: itself, its gradient and AdamW's two moments
LARGE = 50e6  # weights, above which even two rows may be too many to start with
MAX_SECONDS = 10  # a slower step is projected from fewer rows
TELLING_SECONDS = 0.5


@dataclass(frozen=True)
class Measured:
    """`memory` is the peak in bytes. `seconds` are for a step or a frame; None if it cannot run.

    With `projected`, both are scaled up from fewer rows.
    """

    weights: int
    memory: float
    seconds: float | None
    projected: bool = False


def free_memory(device: torch.device, processes: int) -> float:
    """In bytes, for each of the processes that would share it."""
    if device.type == "cuda":
        return torch.cuda.mem_get_info(device)[0] / math.ceil(processes / torch.cuda.device_count())
    most = torch.mps.recommended_max_memory() if device.type == "mps" else memory_quota()
    return min(psutil.virtual_memory().available, most) / processes


def _peak_memory(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_reserved(device)
    if device.type == "mps":
        return torch.mps.driver_allocated_memory()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )


def _timed(work: Callable[[], Any], device: torch.device) -> float:
    began = time.perf_counter()
    work()
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.perf_counter() - began


def _weights(model: nn.Module) -> int:
    return sum(weight.numel() for weight in model.parameters())


def _first_step(learner: Learner, batch: tuple[Tensor, ...]) -> tuple[float, int]:
    """The seconds that its gradients take, and the bytes of activations kept for them."""
    own = {weight.untyped_storage().data_ptr() for weight in learner.model.parameters()}
    kept: dict[int, int] = {}

    def note(tensor: Tensor) -> Tensor:
        # A weight's 16-bit copy is the same at any batch size.
        is_weight = tensor.grad_fn and tensor.numel() in sizes and tensor.dtype != torch.float32
        if (storage := tensor.untyped_storage()).data_ptr() not in own and not is_weight:
            kept[storage.data_ptr()] = storage.nbytes()
        return tensor

    sizes = {weight.numel() for weight in learner.model.parameters()}
    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        return _timed(lambda: learner.gradients(batch), learner.device), sum(kept.values())


def counted_weights(job: Training) -> int:
    """Without the memory to hold them. It is 0 for a user's model that needs real values."""
    with suppress(Exception), torch.device("meta"):
        return _weights(job.make())
    return 0


def measure_training(job: Training, hardware: Hardware, processes: int, limit: float) -> Measured:
    """Of one process's share of a step. It starts with a row or two, to see if more will fit.

    A model that takes no steps has no gradients or optimiser, so only its weights are counted.
    """
    weights = counted_weights(job)
    if not job.config.steps:
        weights = weights or _weights(job.make())
        return Measured(weights, weights * STORED_BYTES, 0)
    if weights * BYTES_A_WEIGHT > limit:
        return Measured(weights, weights * BYTES_A_WEIGHT, None, True)
    model = job.make()
    weights = _weights(model)
    if not weights:
        return Measured(0, 0, 0)
    share = math.ceil(job.config.batch_size / processes)
    piece = math.ceil(share / job.config.accumulate)
    few = 1 if weights > LARGE else min(2, piece)
    learner = Learner(model, job.config.model_copy(update={"accumulate": 1}), hardware)
    device = learner.device

    def update() -> None:
        learner.update(job.config.lr)

    seconds, activations = _first_step(learner, job.batch(few))
    update()
    if weights <= LARGE or device.type != "cpu":  # a first call also sets up its kernels
        seconds = _timed(lambda: learner.gradients(job.batch(few)), device)
    updating = _timed(update, device)
    memory = _peak_memory(device) + activations * (piece - few) / few
    # On few rows, a small model's time is mostly per call, and would not scale.
    while memory <= limit and few < piece and seconds < TELLING_SECONDS:
        few = min(piece, 8 * few)
        seconds = _timed(partial(learner.gradients, job.batch(few)), device)
    if memory > limit or seconds * share / few > MAX_SECONDS:
        return Measured(weights, memory, seconds * share / few + updating, True)
    learner.config = job.config.model_copy(update={"batch_size": share})
    batch = job.batch(share)
    seconds = _timed(lambda: learner.gradients(batch), device)
    if seconds < 4 * TELLING_SECONDS:
        seconds = _timed(lambda: learner.gradients(batch), device)
    return Measured(weights, _peak_memory(device), seconds + updating)


@torch.no_grad()
def measure_extraction(job: Extraction, hardware: Hardware) -> Measured:
    device = hardware.torch_device()
    model, call, frames = job.make(hardware)
    with hardware.autocast():
        seconds = _timed(call, device)
        if seconds < 4 * TELLING_SECONDS:
            seconds = _timed(call, device)
    return Measured(_weights(model), _peak_memory(device), seconds / frames)
