"""A model's optimisers: AdamW, and perhaps Muon on its weight matrices."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from worldloom.training.config import TrainConfig
from worldloom.training.muon import Muon

# A layer with fewer inputs or outputs than this is an embedding or a head, and is left to AdamW.
MIN_SIDE = 16


class Optimisers:
    """To a gradient scaler they are one, so that an overflow in either skips the step of both."""

    def __init__(self, model: nn.Module, config: TrainConfig) -> None:
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        layers = (layer for layer in model.modules() if isinstance(layer, nn.Linear | nn.Conv2d))
        wide = {m.weight for m in layers if min(m.weight.flatten(1).shape) >= MIN_SIDE}
        matrices = wide if config.optimizer == "muon" else set()
        others = [weight for weight in self.weights if weight not in matrices]
        groups: list[dict[str, Any]] = [
            {"params": [w for w in others if w.ndim > 1], "weight_decay": config.weight_decay},
            {"params": [w for w in others if w.ndim <= 1], "weight_decay": 0},  # norms and biases
        ]
        self.parts: dict[str, torch.optim.Optimizer] = {
            "adamw": torch.optim.AdamW(groups, config.lr, fused=True)
        }
        if chosen := [weight for weight in self.weights if weight in matrices]:
            self.parts["muon"] = Muon(chosen, config.lr, config.weight_decay)

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [group for part in self.parts.values() for group in part.param_groups]

    def step(self, lr: float) -> None:
        for group in self.param_groups:
            group["lr"] = lr
        for part in self.parts.values():
            part.step()

    def zero_grad(self) -> None:
        for weight in self.weights:
            weight.grad = None

    def tensors(self) -> dict[str, Tensor]:
        """All that they remember."""
        return {
            f"{name}.{index}.{key}": value
            for name, part in self.parts.items()
            for index, state in part.state_dict()["state"].items()
            for key, value in state.items()
        }

    def restore(self, tensors: dict[str, Tensor]) -> None:
        states: dict[str, dict[int, dict[str, Tensor]]] = defaultdict(lambda: defaultdict(dict))
        for label, value in tensors.items():
            name, index, key = label.split(".")
            states[name][int(index)][key] = value.clone()
        for name, part in self.parts.items():
            part.load_state_dict(part.state_dict() | {"state": dict(states[name])})
