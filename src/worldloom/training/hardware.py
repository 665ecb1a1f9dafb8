"""Choosing the device and the precision. torch is imported late: checking params needs none."""

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveInt, ValidationError

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section

if TYPE_CHECKING:
    import torch


def kept(values: "torch.Tensor") -> np.ndarray:
    """A copy for a result that is kept while many more are made.

    Keeping the tensor itself stops the heap from reusing the large blocks freed around it.
    """
    return values.cpu().numpy().copy()


class Hardware(Section):
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"
    precision: Literal["auto", "fp32", "bf16", "fp16"] = "auto"
    cache_mb: PositiveInt = 1024
    workers: NonNegativeInt | None = None  # that load batches, for each process; None chooses

    def require_present(self) -> None:
        """Refuse what this machine lacks. Only a named GPU or fp16 can be lacking."""
        if self.device in ("cuda", "mps") or self.precision == "fp16":
            self.resolved_precision()

    def torch_device(self) -> "torch.device":
        import torch

        present = {"cuda": torch.cuda.is_available(), "mps": torch.mps.is_available(), "cpu": True}
        if self.device == "auto":
            return torch.device(next(name for name, found in present.items() if found))
        if not present[self.device]:
            raise WorldloomError(
                f"hardware.device is {self.device}, but torch finds no such device"
            )
        return torch.device(self.device)

    def resolved_precision(self) -> str:
        """`auto` takes 16 bits only where the hardware has them: emulation is slower."""
        import torch

        from worldloom.nn.kernels import cpu_has_bf16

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
    try:
        return Hardware.model_validate({"device": name.lower()}).torch_device()
    except (ValidationError, WorldloomError):
        raise WorldloomError(f"--device is {name}, but torch finds no such device") from None
