"""A device that computes on the CPU, and refuses what CUDA or MPS would.

Importing this registers it with torch for good, so it belongs in a process of its own. As a script,
it runs the comparisons of `make gpu-test` on that device, and writes what was refused.
"""

import json
import re
import traceback
from functools import cache
from pathlib import Path

import torch
import torch.nn.functional as F
import torchgen
from torch.utils._python_dispatch import TorchDispatchMode, return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils.backend_registration import (
    _DummyBackendModule,
    _setup_privateuseone_for_python_backend,
)

from worldloom.training import hardware

aten = torch.ops.aten
_DummyBackendModule.get_amp_supported_dtype = lambda _: [torch.bfloat16, torch.float16]
_DummyBackendModule.get_rng_state = lambda *_: torch.get_rng_state()
_DummyBackendModule.set_rng_state = lambda *_: None
_setup_privateuseone_for_python_backend("simulated")
DEVICE = torch.device("simulated", 0)
COPIES = (aten._to_copy.default, aten.copy_.default)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
refused = set()
generators = {}  # the device's, by address: an operator is given another Python object


@cache
def not_on_mps():
    """The operators to which torch's own table gives a kernel for the CPU, and none for MPS."""
    table = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    entries = {e[: e.index("(")]: e for e in table.read_text().split("\n- func: ")[1:]}
    lacking = set()
    for name, entry in entries.items():
        if delegate := re.search(r"structured_delegate: (\S+)", entry):
            entry += entries[delegate[1]]
        keys = set(re.findall(r"\w+", " ".join(re.findall(r"^    ([A-Z][\w, ]*): ", entry, re.M))))
        if "CPU" in keys and not any(key == "MPS" or key.startswith("Composite") for key in keys):
            lacking.add(f"aten::{name}")
    return lacking


def refuse(why):
    frames = [f for f in traceback.extract_stack() if "/worldloom/" in f.filename]
    refused.add(why + "".join(f" at {Path(f.filename).name}:{f.lineno}" for f in frames[-1:]))


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        tensor = torch.Tensor._make_wrapper_subclass(
            cls, values.shape, values.stride(), values.storage_offset(),
            dtype=values.dtype, device=DEVICE,
        )  # fmt: skip
        tensor.held = values
        return tensor

    def __repr__(self):
        return f"OnDevice({self.held})"

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, operation, types, arguments=(), keywords=None):
        return run(operation, arguments, keywords or {})


def vet(operation, arguments, keywords, tensors):
    name = operation.name()
    if name in not_on_mps():
        refuse(f"MPS has no {name}")
    if any(tensor.is_complex() for tensor in tensors):
        refuse("complex numbers")
    if operation is aten._adaptive_avg_pool2d.default and any(
        side % cells for side, cells in zip(arguments[0].shape[-2:], arguments[1], strict=True)
    ):
        refuse("uneven adaptive pooling")
    if keywords.get("non_blocking"):
        refuse("a copy that does not block")
    if keywords.get("generator") and keywords["generator"]._cdata not in generators:
        refuse("the CPU's generator")
    if operation.overloadpacket in INDEXING:  # an index may be on the host
        tensors = [t for t in (arguments[0], *arguments[2:3]) if torch.is_tensor(t)]
    if operation not in COPIES and any(t.is_cpu and t.ndim for t in tensors):
        refuse(f"two devices in {name}")


def run(operation, arguments, keywords):
    tensors = [leaf for leaf in tree_leaves((arguments, keywords)) if torch.is_tensor(leaf)]
    wanted = keywords.get("device")
    reads = any(isinstance(tensor, OnDevice) for tensor in tensors)
    writes = torch.device(wanted).type == DEVICE.type if wanted else reads
    if not (reads or writes):
        return operation(*arguments, **keywords)
    vet(operation, arguments, keywords, tensors)
    plain = tree_map(lambda x: x.held if isinstance(x, OnDevice) else x, (arguments, keywords))
    found = operation(*plain[0], **plain[1] | ({"device": torch.device("cpu")} if wanted else {}))
    if not writes or (operation is aten.copy_.default and arguments[0].is_cpu):
        return found
    if any(getattr(leaf, "dtype", None) == torch.float64 for leaf in tree_leaves(found)):
        refuse("float64")
    found = tree_map(lambda x: OnDevice(x) if torch.is_tensor(x) else x, found)
    return return_and_correct_aliasing(operation, arguments, keywords, found) if reads else found


class Factories(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, arguments=(), keywords=None):
        return run(operation, arguments, keywords or {})


class Generator(torch.Generator):
    def __new__(cls, device="cpu"):
        return super().__new__(cls)

    def __init__(self, device="cpu"):
        if torch.device(device).type == DEVICE.type:
            generators[self._cdata] = self


def gru_step(cell, inputs, state):
    new = F.linear(inputs, cell.weight_ih, cell.bias_ih).chunk(3, 1)
    old = F.linear(state, cell.weight_hh, cell.bias_hh).chunk(3, 1)
    reset, keep = ((a + b).sigmoid() for a, b in zip(new[:2], old[:2], strict=True))
    return (new[2] + reset * old[2]).tanh().lerp(state, keep)


def simulate():
    """From now on, `auto` chooses this device. Call it before importing any model."""
    chosen = hardware._chosen
    hardware._chosen = lambda name, *more: chosen(name, *more) if name == "cpu" else DEVICE.type
    torch.Generator = Generator
    # torch would take a fused kernel that the CPU lacks.
    torch.nn.GRUCell.forward = gru_step
    torch._C._set_only_lift_cpu_tensors(True)  # so that `torch.tensor` copies in sight of the mode
    torch.inference_mode = torch.no_grad  # or the mode would see operators before they decompose
    Factories().__enter__()


if __name__ == "__main__":
    simulate()

    from device_cases import cases, write_backbones
    from device_results import check, differences

    write_backbones(Path())
    square = torch.eye(3, device=DEVICE)
    square.double()
    square + torch.ones(3)
    torch.linalg.eigh(square)
    F.adaptive_avg_pool2d(square[None], 2)
    torch.rand(1, device=DEVICE, generator=torch.Generator())
    results = {"planted faults": sorted(refused)}
    for name in cases():
        refused.clear()
        # Stepping in pieces is slow here, and is the same for every model.
        compare = check if name == "cdlam/release, Stage 1" else differences
        found = compare(name, hardware.Hardware())["fp32"]
        results[name] = sorted(refused) + [f"{found.where} differs"] * (found.error > 1e-3)
    Path("results.json").write_text(json.dumps(results))
