"""Moving images by affine displacements, and a rough optical flow."""

import torch
import torch.nn.functional as F
from torch import Tensor

# Keeps the flow of a flat region near 0. In squared intensity a pixel.
FLOW_DAMPING = 2e-4


def moved(image: Tensor, affine: Tensor) -> Tensor:
    """An image (B, C, H, W) read at each of n displacements (B, n, 2, 3): (B, n, C, H, W)."""
    batch, _, height, width = image.shape
    identity = torch.eye(2, 3, device=image.device)
    axes = (
        (2 * torch.arange(side, device=image.device) + 1) / side - 1 for side in (height, width)
    )
    homes = torch.cartesian_prod(*axes).flip(1)
    points = F.pad(homes, (0, 1), value=1) @ (identity + affine).mT
    read = F.grid_sample(image, points, padding_mode="border", align_corners=False)
    return read.view(batch, -1, affine.shape[1], height, width).transpose(1, 2)


def each_moved(images: Tensor, affine: Tensor) -> Tensor:
    """Images (B, n, C, H, W), each read at its own displacement (B, n, 2, 3)."""
    return moved(images.flatten(0, 1), affine.flatten(0, 1)[:, None]).view(images.shape)


def covered(image: Tensor, layer: Tensor) -> Tensor:
    """Images (B, n, 3, H, W) under a layer of colour and opacity (B, n, 4, H, W)."""
    colour, opacity = layer.split(3, 2)
    return image + opacity * (colour - image)


def near(mask: Tensor, pixels: int) -> Tensor:
    """A mask (B, 1, H, W), grown on each side."""
    side = 2 * pixels + 1
    return F.max_pool2d(F.max_pool2d(mask, (side, 1), 1, (pixels, 0)), (1, side), 1, (0, pixels))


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
