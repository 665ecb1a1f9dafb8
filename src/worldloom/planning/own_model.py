"""A predictor and an encoder from elsewhere, behind the interfaces that the controller uses."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from worldloom.nn.normaliser import Normaliser
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.plugins import shape_of
from worldloom.store.controls import Controls


class OwnDynamics:
    """It is called on slots, proprioception and actions in their own units."""

    widest = 128  # a guess, which only sets how many plans it gets at once

    def __init__(self, model: Callable, history: int, frameskip: int, controls: Controls) -> None:
        self.model = model
        self.config = SimpleNamespace(
            history=history, frameskip=frameskip, controls=controls, encoder_id="", by_place=False
        )
        self.proprio_normaliser = Normaliser(controls.proprio_dim)
        if isinstance(model, nn.Module):
            self.proprio_normaliser.to(next(model.parameters(), torch.empty(0)).device)

    def __call__(self, slots: Tensor, proprio: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        found = self.model(slots, proprio, actions)
        wanted = slots[:, -1:].shape, proprio[:, -1:].shape
        if not isinstance(found, tuple | list) or tuple(map(np.shape, found)) != wanted:
            given = ", ".join(map(shape_of, found if isinstance(found, tuple | list) else [found]))
            raise WorldloomError(
                f"the predictor gives {given}, and not the next slots {tuple(wanted[0])} and "
                f"proprioception {tuple(wanted[1])}"
            )
        return found[0], found[1]


def perception_of(encoder: Any) -> Callable[[np.ndarray], Tensor]:
    """From videos (B, T, H, W, 3) to their slots, by an object's `encode`."""

    def perceive(videos: np.ndarray) -> Tensor:
        slots = torch.stack([torch.as_tensor(encoder.encode(video)) for video in videos])
        if slots.ndim != 4 or slots.shape[1] != videos.shape[1]:
            raise WorldloomError(f"the encoder gives {shape_of(slots[0])}, and not (T, N, D)")
        return slots

    return perceive
