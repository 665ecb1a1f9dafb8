"""A caller's frames, as a model of one size and frame rate reads them."""

import warnings

import numpy as np
import torch
from torch import Tensor

from worldloom.nn.pixels import checked_frames, to_pixels
from worldloom.sources.rates import rates_differ
from worldloom.sources.video import resized


def warn_of_rate(given: float | None, trained: float | None) -> None:
    if rates_differ(given, trained):
        warnings.warn(
            f"these frames are {given:.3g} a second, and the model was trained at {trained:.3g}: "
            "its latents will be of another scale. `worldloom ingest --fps` keeps fewer frames.",
            stacklevel=3,
        )


def model_pixels(frames: np.ndarray | Tensor, size: tuple[int, int], ndim: int) -> Tensor:
    """Frames (..., h, w, 3) uint8 of any size, with `ndim` dimensions or more, as pixels
    (..., 3, H, W). They are resized as the training frames were."""
    found = checked_frames(frames, None, ndim)
    if found.shape[-3:-1] != size:
        flat = [
            resized(frame, size) for frame in found.reshape(-1, *found.shape[-3:]).cpu().numpy()
        ]
        found = torch.from_numpy(np.array(flat, np.uint8)).view(*found.shape[:-3], *size, 3)
    return to_pixels(found)
