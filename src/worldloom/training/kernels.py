"""The CPU's fast paths, and every private call of torch's. Other devices take the plain routes.

With the variable WORLDLOOM_PLAIN_CPU set, so does the CPU.
"""

import os

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

# With up to this many keys, torch's fused attention is slower than the plain products.
FEW_KEYS = {torch.bfloat16: 256, torch.float32: 32}
CUDA_BATCH = 65535  # CUDA's fused attention fails on more (pytorch#142228)
SHORT_ROW = 32  # a softmax along fewer numbers than a vector holds takes them one at a time
LARGE_PRODUCT = 1 << 23  # multiplications, which repay the cost of calling oneDNN
ENABLED = not os.environ.get("WORLDLOOM_PLAIN_CPU")
HAS_ONEDNN = (
    torch.backends.mkldnn.is_available()
    and torch.backends.cpu.get_cpu_capability() == "AVX512"
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)


def on_cpu(tensor: Tensor) -> bool:
    """Whether to take a fast path. One that skips padding would make a GPU wait for the host."""
    return ENABLED and tensor.is_cpu


def cpu_has_bf16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return any(capabilities.get(name) for name in ("avx512_bf16", "amx_tile"))


def flush_denormals() -> None:
    """Sharp softmaxes make them, and a CPU is slow on them."""
    if ENABLED:
        torch.set_flush_denormal(True)


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks, which it otherwise maps and clears anew for each tensor.

    It reuses those up to the size of the largest freed so far, if that is under 32 MB.
    """
    if ENABLED:
        torch.empty(31 << 20, dtype=torch.uint8)


def _fused_attention(
    query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None, dropout: float
) -> Tensor:
    if len(query) <= CUDA_BATCH:
        return F.scaled_dot_product_attention(query, key, value, allowed, dropout)
    by_row = allowed is not None and allowed.ndim == 4 and len(allowed) > 1
    return torch.cat([
        F.scaled_dot_product_attention(
            query[rows], key[rows], value[rows],
            allowed[rows] if allowed is not None and by_row else allowed, dropout,
        )
        for rows in (slice(at, at + CUDA_BATCH) for at in range(0, len(query), CUDA_BATCH))
    ])  # fmt: skip


def attention(
    query: Tensor, key: Tensor, value: Tensor, allowed: Tensor | None, dropout: float
) -> Tensor:
    """Scaled dot-product attention on (B, heads, tokens, head_dim).

    `allowed` says which keys a query may see, or is a bias that is added to its scores.
    """
    quicker = on_cpu(query) and key.shape[2] <= FEW_KEYS.get(query.dtype, 0)
    if not (quicker or (dropout and query.is_mps)):  # MPS's fused attention refuses dropout
        return _fused_attention(query, key, value, allowed, dropout)
    scores = query * query.shape[-1] ** -0.5 @ key.mT
    if allowed is not None:
        scores += (
            allowed
            if allowed.is_floating_point()
            else torch.where(allowed, 0, -torch.inf).to(scores)
        )
    if key.shape[2] < SHORT_ROW:
        weights = scores.movedim(-1, 0).softmax(0).movedim(0, -1)
    else:
        weights = scores.softmax(-1)
    return F.dropout(weights, dropout) @ value


def linear(layer: nn.Linear, inputs: Tensor, gelu: bool = False) -> Tensor:
    """`layer(inputs)`, then perhaps a GELU. Without gradients, oneDNN does both in one pass."""
    fused = HAS_ONEDNN and on_cpu(inputs) and not torch.is_grad_enabled()
    dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else inputs.dtype
    large = inputs.numel() * layer.out_features >= LARGE_PRODUCT
    if not (fused and large and dtype in (torch.bfloat16, torch.float32)):
        return F.gelu(layer(inputs)) if gelu else layer(inputs)
    bias = None if layer.bias is None else layer.bias.to(dtype)
    after, variant = ("gelu", "none") if gelu else ("none", "")
    return torch.ops.mkldnn._linear_pointwise(
        inputs.to(dtype), layer.weight.to(dtype), bias, after, [], variant
    )


def median(values: Tensor) -> Tensor:
    """The lower median (B, 1, C) of (B, n, C). NumPy sorts with vectors, and torch does not."""
    if not on_cpu(values):
        return values.median(1, keepdim=True).values
    ordered = np.sort(values.detach().mT.numpy())
    return torch.from_numpy(ordered[:, None, :, (values.shape[1] - 1) // 2].copy())
