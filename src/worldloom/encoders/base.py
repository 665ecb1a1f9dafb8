"""What every encoder has, and what it is given to fit to."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from worldloom.data.store.checkpoints import SavedModel
from worldloom.data.store.episodes import Frames
from worldloom.data.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


@dataclass(frozen=True)
class Fitting:
    """`features` is the folder of this encoder's cached features, if it has any."""

    episodes: SequenceStore
    features: Path
    hardware: Hardware
    seed: int
    curves: Path
    seen: dict[str, Any] = field(default_factory=dict)  # which training fills


class SavedEncoder(SavedModel):
    has_geometry = False  # its slots start with the columns of `geometry`
    has_masks = True  # it can say which pixels are each slot's
    starts_from_slots = False  # its `encode_together` takes a `start`
    by_place = False  # a token's index is its place, so tokens are never matched
    framewise = False  # a frame's slots, and their order, depend on no other frame
    keeps_order = False  # each thing has one slot in every video, so a goal's need no matching

    @property
    def has_pixel_slots(self) -> bool:
        """Whether `pixel_slots` works. It sees the frames, so it may where `segment` does not."""
        return self.has_masks

    def encode(self, frames: Frames) -> Tensor:
        """Slots (T, N, D) for RGB frames (T, H, W, 3) uint8."""
        raise NotImplementedError

    def encode_together(self, videos: Sequence[Frames]) -> Tensor:
        """Slots (B, T, N, D) for videos of one length."""
        if self.framewise and isinstance(videos, np.ndarray):  # a planner's, of a few frames each
            return self.encode(np.concatenate(videos)).unflatten(0, videos.shape[:2])
        return torch.stack([self.encode(video) for video in videos])

    def segment(self, slots: Any, size: tuple[int, int]) -> np.ndarray:
        """Each pixel's slot (T, *size) uint8, for a tensor or array of slots (T, N, D)."""
        raise NotImplementedError

    def pixel_slots(self, frames: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Each pixel's slot (T, H, W), from whichever of the two tells."""
        return self.segment(slots, frames.shape[1:3])
