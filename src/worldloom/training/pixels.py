"""Between stored frames and what the networks read."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.pipeline.errors import WorldloomError

FILL_LEVELS = 4
COARSER_WEIGHT = 0.05  # so that a level counts only where the finer one is nearly empty
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def to_pixels(frames: Tensor) -> Tensor:
    """Frames (..., H, W, 3) uint8 to (..., 3, H, W) in 0..1."""
    return frames.movedim(-1, -3) / 255


def to_frames(pixels: Tensor) -> np.ndarray:
    return (255 * pixels.movedim(-3, -1)).round().clamp(0, 255).byte().cpu().numpy()


def checked_frames(frames: np.ndarray | Tensor, size: tuple[int, int] | None, ndim: int) -> Tensor:
    """A caller's frames (..., H, W, 3) uint8, with at least `ndim` dimensions, as a tensor.

    With no `size`, any will do.
    """
    found = frames if isinstance(frames, Tensor) else torch.from_numpy(np.array(frames))
    shape = (*(size or found.shape[-3:-1]), 3)
    if found.ndim < ndim or found.shape[-3:] != shape or 0 in shape or found.dtype != torch.uint8:
        wanted = ", ".join(["T"] * (ndim - 3) + [str(side) for side in (*(size or "HW"), 3)])
        raise WorldloomError(
            f"this model needs frames ({wanted}) uint8, not {tuple(found.shape)} {found.dtype}"
        )
    return found


def resized_video(frames: np.ndarray, side: int) -> np.ndarray:
    """Frames (T, H, W, 3) uint8, squeezed to (T, side, side, 3)."""
    method = cv2.INTER_AREA if side < frames.shape[1] else cv2.INTER_LINEAR
    return np.stack(
        [cv2.resize(np.ascontiguousarray(f), (side, side), interpolation=method) for f in frames]
    )


def patch_means(images: Tensor, grid: int) -> Tensor:
    """The means (..., grid, grid) of images (..., H, W), as adaptive average pooling gives them.

    MPS refuses that pooling unless the grid divides the sides (pytorch#96056).
    """

    def weights(side: int) -> Tensor:
        cells, pixels = torch.arange(grid)[:, None], torch.arange(side)
        overlaps = (cells * side < (pixels + 1) * grid) & (pixels * grid < (cells + 1) * side)
        return (overlaps / overlaps.sum(1, keepdim=True)).to(images)

    with torch.autocast(images.device.type, enabled=False):
        return weights(images.shape[-2]) @ images @ weights(images.shape[-1]).T


def imagenet_pixels(frames: Tensor, size: int | tuple[int, int]) -> Tensor:
    """Frames (T, H, W, 3) uint8, normalised and squeezed to (T, 3, *size), or to a square."""
    size = (size, size) if isinstance(size, int) else size
    pixels = frames.permute(0, 3, 1, 2).float().div_(255)
    if pixels.shape[2:] != size:
        pixels = F.interpolate(pixels, size, mode="bicubic", antialias=True)
    # A whole row of each, because broadcasting three numbers at a time is slow.
    mean, std = (pixels.new_tensor(v).repeat(size[1], 1) for v in (IMAGENET_MEAN, IMAGENET_STD))
    return pixels.permute(0, 2, 3, 1).sub_(mean).div_(std).permute(0, 3, 1, 2)


@torch.no_grad()
def filled(image: Tensor, known: Tensor) -> Tensor:
    """At each pixel of an image (B, 3, H, W), the mean of the nearest `known` ones (B, 1, H, W)."""
    levels = [torch.cat([image * known, known], 1)]
    for _ in range(FILL_LEVELS):
        levels.append(F.avg_pool2d(F.pad(levels[-1], (1, 2, 1, 2)), 4, 2))
    sums = levels.pop()
    for finer in reversed(levels[1:]):
        sums = finer + COARSER_WEIGHT * F.interpolate(sums, finer.shape[2:], mode="bilinear")
    return F.interpolate(sums[:, :3] / (sums[:, 3:] + 1e-8), image.shape[2:], mode="bilinear")


def robust_error(differences: Tensor, scale: float) -> Tensor:
    """2 s (√(e² + s²) - s), for the RMS e over axis 2. It is e² for a small e, and then linear."""
    return 2 * scale * ((differences.square().mean(2, keepdim=True) + scale**2).sqrt() - scale)
