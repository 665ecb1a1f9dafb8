"""A model's optimisers: AdamW, and perhaps Muon on its weight matrices."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from worldloom.pipeline.errors import WorldloomError
from worldloom.training.config import TrainConfig
from worldloom.training.muon import Muon

# A layer with fewer inputs or outputs than this is an embedding or a head, and is left to AdamW.
MIN_SIDE = 16


def _lr_shares(model: nn.Module, by_part: Mapping[str, float]) -> dict[nn.Parameter, float]:
    parts = dict(model.named_children())
    if unknown := by_part.keys() - parts.keys():
        raise WorldloomError(
            f"train.lr_shares names {min(unknown)}, and this model's parts are {', '.join(parts)}"
        )
    return {w: share for name, share in by_part.items() for w in parts[name].parameters()}


class Optimisers:
    """To a gradient scaler they are one, so that an overflow in either skips the step of both."""

    def __init__(self, model: nn.Module, config: TrainConfig) -> None:
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        layers = (layer for layer in model.modules() if isinstance(layer, nn.Linear | nn.Conv2d))
        wide = {m.weight for m in layers if min(m.weight.flatten(1).shape) >= MIN_SIDE}
        matrices = wide if config.optimizer == "muon" else set()
        others = [weight for weight in self.weights if weight not in matrices]
        shares = _lr_shares(model, config.lr_shares)

        def groups(weights: list[nn.Parameter], **settings: float) -> list[dict[str, Any]]:
            by_share = defaultdict(list)
            for weight in weights:
                by_share[shares.get(weight, 1.0)].append(weight)
            return [{"params": own, "lr_share": s, **settings} for s, own in by_share.items()]

        decayed = groups([w for w in others if w.ndim > 1], weight_decay=config.weight_decay)
        plain = groups([w for w in others if w.ndim <= 1], weight_decay=0)  # norms and biases
        self.parts: dict[str, torch.optim.Optimizer] = {
            "adamw": torch.optim.AdamW(decayed + plain or [{"params": []}], config.lr, fused=True)
        }
        if chosen := [weight for weight in self.weights if weight in matrices]:
            self.parts["muon"] = Muon(groups(chosen), config.lr, config.weight_decay)

    @property
    def param_groups(self) -> list[dict[str, Any]]:
        return [group for part in self.parts.values() for group in part.param_groups]

    def step(self, lr: float) -> None:
        for group in self.param_groups:
            group["lr"] = lr * group.get("lr_share", 1)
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
