"""Muon (Jordan et al., 2024): momentum, orthogonalised before it is applied to a weight matrix.

Small transformers reach a given loss in fewer steps with it. torch's own Muon always computes in
bf16, which most CPUs emulate slowly, and needs a second optimiser for the other weights.
"""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.95
# The quintic that Newton-Schulz iteration applies to each singular value.
QUINTIC = (3.4445, -4.7750, 2.0315)
ITERATIONS = 5
# A layer with fewer inputs or outputs than this is an embedding or a head, and is left to AdamW.
MIN_SIDE = 16


def orthogonalised(matrices: Tensor) -> Tensor:
    """Matrices (B, rows, columns) with their singular values moved to about 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = QUINTIC
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.AdamW):
    """Muon on linear and convolution weights, scaled to share AdamW's rate; AdamW on the rest."""

    def __init__(self, model: nn.Module, lr: float, weight_decay: float) -> None:
        layers = (m for m in model.modules() if isinstance(m, nn.Linear | nn.Conv2d))
        wide = {m.weight for m in layers if min(m.weight.flatten(1).shape) >= MIN_SIDE}
        weights = [weight for weight in model.parameters() if weight.requires_grad]
        groups = [
            {"params": [weight for weight in weights if (weight in wide) == is_matrix]}
            for is_matrix in (True, False)
        ]
        super().__init__(groups, lr, weight_decay=weight_decay, fused=True)
        # Makes a gradient scaler unscale, and skip overflows, before `step` and not inside it.
        self._step_supports_amp_scaling = False

    @torch.no_grad()
    def step(self, closure: Any = None) -> None:  # type: ignore[override]
        group, by_shape = self.param_groups[0], defaultdict(list)
        for weight in group["params"]:
            if weight.grad is not None:
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                velocity.lerp_(weight.grad, 1 - MOMENTUM)
                direction = weight.grad.lerp(velocity, MOMENTUM).flatten(1)
                by_shape[direction.shape].append((weight, direction))
                weight.grad = None  # so that AdamW passes over it
        for shape, pairs in by_shape.items():
            updates = orthogonalised(torch.stack([direction for _, direction in pairs]))
            for (weight, _), update in zip(pairs, updates, strict=True):
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                # 0.2 is the usual root mean square of an AdamW update.
                weight.add_(
                    update.reshape(weight.shape), alpha=-0.2 * max(shape) ** 0.5 * group["lr"]
                )
        super().step()
