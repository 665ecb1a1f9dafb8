"""AdamW, with or without Muon (Jordan et al., 2024) on the weight matrices.

Muon orthogonalises the momentum before applying it, and small transformers reach a given loss in
fewer steps with it. torch's own Muon always computes in bf16, which most CPUs emulate slowly. And
making any of torch's optimisers imports its compiler, which costs each stage over two seconds.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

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


class Optimiser:
    """Muon is scaled to share AdamW's rate. `state` holds all that a step remembers."""

    def __init__(self, model: nn.Module, muon: bool, weight_decay: float) -> None:
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        self.weight_decay = weight_decay
        self.param_groups = [{"params": self.weights}]  # what a gradient scaler looks for
        layers = (m for m in model.modules() if muon and isinstance(m, nn.Linear | nn.Conv2d))
        self._matrices = {m.weight for m in layers if min(m.weight.flatten(1).shape) >= MIN_SIDE}
        self.state: dict[str, Tensor] = {}
        for index, weight in enumerate(self.weights):
            self.state[f"{index}.mean"] = torch.zeros_like(weight)
            if weight not in self._matrices:
                self.state[f"{index}.square"] = torch.zeros_like(weight)
                self.state[f"{index}.steps"] = torch.zeros((), device=weight.device)

    @torch.no_grad()
    def step(self, lr: float) -> None:
        by_shape = defaultdict(list)
        plain = []
        gradients = []
        for index, weight in enumerate(self.weights):
            if weight.grad is None:
                continue
            if weight in self._matrices:
                velocity = self.state[f"{index}.mean"].lerp_(weight.grad, 1 - MOMENTUM)
                direction = weight.grad.lerp(velocity, MOMENTUM).flatten(1)
                by_shape[direction.shape].append((weight, direction))
            else:
                plain.append(index)
                gradients.append(weight.grad)
        for shape, pairs in by_shape.items():
            updates = orthogonalised(torch.stack([direction for _, direction in pairs]))
            for (weight, _), update in zip(pairs, updates, strict=True):
                weight.mul_(1 - lr * self.weight_decay)
                # 0.2 is the usual root mean square of an AdamW update.
                weight.add_(update.reshape(weight.shape), alpha=-0.2 * max(shape) ** 0.5 * lr)
        means, squares, steps = (
            [self.state[f"{index}.{part}"] for index in plain]
            for part in ("mean", "square", "steps")
        )
        adamw(
            [self.weights[index] for index in plain], gradients, means, squares, [], steps,
            fused=True, amsgrad=False, beta1=0.9, beta2=0.999, lr=lr,
            weight_decay=self.weight_decay, eps=1e-8, maximize=False,
        )  # fmt: skip

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None
