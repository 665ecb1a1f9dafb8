"""Choosing the device and the precision. torch is imported late: checking params needs none."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TYPE_CHECKING, Literal, Self

import numpy as np
from pydantic import NonNegativeInt, PositiveInt

from worldloom.pipeline import processes, resume
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section

if TYPE_CHECKING:
    import torch

GPUS = ("cuda", "mps")
OTHER_BUILDS = "https://pytorch.org/get-started/locally"


def kept(values: "torch.Tensor") -> np.ndarray:
    """A copy for a result that is kept while many more are made.

    Keeping the tensor itself stops the heap from reusing the large blocks freed around it.
    """
    return values.cpu().numpy().copy()


@contextmanager
def no_autocast() -> Iterator[None]:
    """For a user's code, which chooses its own device and precision."""
    import torch

    with ExitStack() as stack:
        for device in ("cpu", *GPUS):
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


def has_kernels(card: tuple[int, int], architectures: list[str]) -> bool:
    """For a card's compute capability, and a build's list such as ["sm_75", "compute_90"].

    Machine code (sm) runs on later cards of its generation, and PTX (compute) on any later card.
    """
    found = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(architectures))
    return not found or any(  # AMD's builds name theirs otherwise
        (int(major), int(minor)) <= card and (kind == "compute" or int(major) == card[0])
        for kind, major, minor in found
    )


def _cuda_fault() -> str | None:
    import torch

    if not torch.cuda.is_available():
        if not torch.cuda.device_count():  # which asks the driver, and needs no working CUDA
            return None
        return (
            f"the NVIDIA driver cannot start CUDA {torch.version.cuda}, which torch is built for. "
            f"Update the driver, or install torch for an older CUDA from {OTHER_BUILDS}"
        )
    card, built = torch.cuda.get_device_capability(), torch.cuda.get_arch_list()
    if has_kernels(card, built):
        return None
    return (
        f"the GPU has compute capability {card[0]}.{card[1]}, and torch is built for "
        f"{', '.join(built)}. Install torch for another CUDA from {OTHER_BUILDS}"
    )


def _fault(gpu: str, count: int) -> str | None:
    """Why a GPU that is present cannot serve `count` processes, and the way forward."""
    import torch

    if gpu == "cuda":
        return _cuda_fault()
    if count > 1 and torch.mps.is_available():
        return f"processes is {count}, and torch cannot share Apple's GPU. Set processes to 1"
    return None


@cache
def _warn_once(text: str) -> None:
    if not processes.rank():
        print(f"warning: {text}", file=sys.stderr)


def _chosen(name: str, count: int, key: str = "hardware.device") -> str:
    """The kind of device for `count` processes. `auto` passes over a GPU that cannot be used."""
    import torch

    for gpu in (gpu for gpu in GPUS if name in ("auto", gpu)):
        if fault := _fault(gpu, count):
            if name == gpu:
                raise WorldloomError(f"{key} is {name}, but {fault}")
            _warn_once(f"the GPU is not used, because {fault}")
        elif getattr(torch, gpu).is_available():
            return gpu
    if name not in ("auto", "cpu"):
        raise WorldloomError(f"{key} is {name}, but torch finds no such device")
    return "cpu"


@cache
def _keep_to_own_cores() -> None:
    """torch starts a thread for each of the host's cores, whatever a container's quota is."""
    import torch

    if "OMP_NUM_THREADS" not in os.environ and torch.get_num_threads() > processes.cores():
        torch.set_num_threads(processes.cores())


_announced: set[str] = set()  # the stages that have named their device


class Hardware(Section):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    cache_mb: PositiveInt | None = None  # None follows the free memory
    workers: NonNegativeInt | None = None  # each process's loading threads; None chooses

    def require_present(self, count: int = 1) -> None:
        """Refuse what this machine lacks for `count` processes: a named GPU, or fp16."""
        if self.device in GPUS or self.precision == "fp16":
            self.for_processes(count).resolved_precision()

    def for_processes(self, count: int) -> Self:
        """With the device named that each of `count` processes would take."""
        return self.model_copy(update={"device": _chosen(self.device, count)})

    def torch_device(self) -> "torch.device":
        """A stage's first call prints it, with the precision."""
        import torch

        _keep_to_own_cores()
        device = torch.device(_chosen(self.device, processes.count()))
        if (stage := os.environ.get(resume.FOLDER)) and stage not in _announced:
            _announced.add(stage)
            if not processes.rank():
                print(f"device: {self.described()}", file=sys.stderr)
        return device

    def described(self) -> str:
        """Such as `cpu (2 cores), bf16`."""
        import torch

        device = self.torch_device().type
        if device == "cpu":
            threads = torch.get_num_threads()
            name = f"{threads} core{'s' * (threads > 1)}"
        else:
            name = torch.cuda.get_device_name() if device == "cuda" else "Apple silicon"
        each = f", in each of {processes.count()} processes" if processes.count() > 1 else ""
        return f"{device} ({name}), {self.resolved_precision()}{each}"

    def resolved_precision(self) -> str:
        """`auto` takes 16 bits only where the hardware has them: emulation is slower."""
        import torch

        from worldloom.training.kernels import cpu_has_bf16

        device = self.torch_device().type
        if self.precision == "fp16" and device == "cpu":
            raise WorldloomError("hardware.precision is fp16, which needs a GPU; use bf16 or fp32")
        if self.precision != "auto":
            return self.precision
        if device == "cuda":
            return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
        return "bf16" if device == "cpu" and cpu_has_bf16() else "fp32"

    def autocast(self) -> "torch.autocast":
        import torch

        precision = self.resolved_precision()
        dtype = torch.float16 if precision == "fp16" else torch.bfloat16
        return torch.autocast(self.torch_device().type, dtype, enabled=precision != "fp32")


def device_named(name: str) -> "torch.device":
    """For a command's `--device`."""
    return Hardware.model_validate({"device": _chosen(name.lower(), 1, "--device")}).torch_device()
