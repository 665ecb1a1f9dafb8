"""A rough optical flow, cheap enough for every training step."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Keeps the flow of a flat region near 0. In squared intensity a pixel.
FLOW_DAMPING = 2e-4


def local_flow(first: Tensor, second: Tensor) -> Tensor:
    """One Lucas-Kanade step: (B, 2, H / 4, W / 4), x and y in units of two pixels."""
    first, second = (
        F.avg_pool2d(frame, 4, 2, 1, count_include_pad=False) for frame in (first, second)
    )
    dy, dx = torch.gradient((first + second) / 2, dim=(2, 3))
    dt = second - first
    products = torch.stack([dx * dx, dx * dy, dy * dy, dx * dt, dy * dt], 1).mean(2)
    xx, xy, yy, xt, yt = F.avg_pool2d(products, 4, 2, 1).unbind(1)
    xx, yy = xx + FLOW_DAMPING, yy + FLOW_DAMPING
    return torch.stack([xy * yt - yy * xt, xy * xt - xx * yt], 1) / (xx * yy - xy * xy)[:, None]
