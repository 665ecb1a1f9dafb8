"""What a class needs to be named as a `system`. It does not have to inherit from these."""

from typing import Any, Protocol, runtime_checkable

import numpy as np
from torch import Tensor


@runtime_checkable
class Predictor(Protocol):
    """A torch module, made as `Name(slot_dim, history, future, **options)`.

    It may have `loss(window)`, for slots (B, history + future, N, D).
    """

    def forward(self, history: Tensor, /) -> Tensor:
        """Slots (B, history, N, D) to those that follow, (B, future, N, D)."""


@runtime_checkable
class ActionPredictor(Protocol):
    """A torch module, made as `Name(slot_dim, action_dim, proprio_dim, history, **options)`.

    It may have `loss(slots, proprio, actions)`, for windows of history + 1 frames.
    """

    def forward(
        self, slots: Tensor, proprio: Tensor, actions: Tensor, /
    ) -> tuple[Tensor, Tensor] | Tensor:
        """The next slots (B, 1, N, D) and proprioception (B, 1, P), or the slots alone.

        From slots (B, history, N, D), proprioception (B, history, P), and the actions
        (B, history, A) that leave each frame.
        """


@runtime_checkable
class Encoder(Protocol):
    """Made as `Name(**options)`. It may have `fit(episodes)` and `segment(slots, size)`."""

    def encode(self, frames: np.ndarray, /) -> np.ndarray | Tensor:
        """RGB frames (T, H, W, 3) uint8 to slots (T, N, D)."""


@runtime_checkable
class VideoWorldModel(Protocol):
    """Made as `Name(**options)`, and trained elsewhere."""

    def rollout(self, frame: np.ndarray, commands: np.ndarray, /) -> np.ndarray | Tensor:
        """The frames (T, H, W, 3) uint8 that follow a frame (H, W, 3) under commands (T, A)."""


@runtime_checkable
class LatentActionModel(Protocol):
    """Made as `Name(**options)`, and trained elsewhere."""

    def encode(self, frames: np.ndarray, /) -> np.ndarray | Tensor:
        """The latent actions (T - 1, Z) between frames (T, H, W, 3) uint8."""


@runtime_checkable
class GameModel(Protocol):
    """Made as `Name(**options)`. It may have `loss(frames, actions)`."""

    def encode(self, frames: Any, /) -> np.ndarray | Tensor:
        """Frames (B, H, W, 3) uint8 to latents (B, D)."""

    def rollout(self, frames: Any, actions: Any, /) -> np.ndarray | Tensor:
        """The latents (B, T, D) that follow frames (B, H, W, 3) under actions (B, T)."""


@runtime_checkable
class Task(Protocol):
    """Made as `Name(**options)`. It may have `proprio(state)` and `restore(state)`."""

    action_space: Any  # a Gymnasium Box or Discrete

    def reset(self, seed: int, /) -> object: ...

    def step(self, action: Any, /) -> bool | None:
        """Returns whether the episode has ended."""

    def render(self) -> np.ndarray:
        """RGB (H, W, 3) uint8."""

    def state(self) -> np.ndarray:
        """(S,). No model on pixels sees it."""

    def success(self, state: np.ndarray, goal: np.ndarray, /) -> bool: ...
