"""Reflecting the geometry of slots, which gives the same scene up to eight views."""

from typing import Literal

import torch
from torch import Tensor

from worldloom.encoders.geometry import CENTRE, ORIENTATION, PRESENCE
from worldloom.training.whole_batch import uniform


def mirrored(slots: Tensor, flips: Tensor) -> Tensor:
    """Slots (B, T, N, D), with `flips` (B, 3) bool: reverse x, reverse y, then swap the two."""
    signs = 1 - 2 * flips[:, None, None].to(slots)
    x_sign, y_sign, swap_sign = signs.unbind(-1)
    handedness = x_sign * y_sign
    middle = slots[..., PRESENCE, None] / 2  # so that an empty slot stays empty
    centre = middle + (slots[..., CENTRE] - middle) * signs[..., :2]
    result = slots.clone()
    result[..., CENTRE] = torch.where(swap_sign[..., None] < 0, centre.flip(-1), centre)
    result[..., ORIENTATION] *= torch.stack(
        [swap_sign, handedness, torch.ones_like(handedness), handedness * swap_sign], -1
    )
    return result


def sample_mirrored(slots: Tensor, mirror: Literal["all", "horizontal", "none"]) -> Tensor:
    """Each of slots (B, T, N, D) in a random view. A tilted camera allows only `horizontal`."""
    allowed = torch.arange(3, device=slots.device) < {"all": 3, "horizontal": 1, "none": 0}[mirror]
    return mirrored(slots, (uniform((len(slots), 3), slots.device) < 0.5) & allowed)
