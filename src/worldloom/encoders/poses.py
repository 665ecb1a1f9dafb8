"""The pose of a mask, with which a slot for planning starts."""

import torch
from torch import Tensor

AXIS = slice(2, 4)


def mask_poses(masks: Tensor, axis_scale: float) -> Tensor:
    """(..., 5) for soft masks (..., H, W): centre, long axis and size, in frame widths.

    The axis points to the thinner end, and is shorter the rounder the mask is. Nothing gives zeros.
    """
    # Only the sums over pixels are on the masks' device: MPS lacks parts of complex arithmetic.
    y, x = ((torch.arange(side) + 0.5) / side - 0.5 for side in masks.shape[-2:])
    z = torch.complex(*torch.broadcast_tensors(x, y[:, None])).flatten()
    powers = torch.stack(
        [torch.ones_like(z), z, z**2, z**3, z.abs() ** 2 + 0j, z * z.abs() ** 2], 1
    )
    parts = masks.flatten(-2) @ torch.view_as_real(powers).flatten(1).to(masks.device)
    sums = torch.view_as_complex(parts.cpu().unflatten(-1, (-1, 2)))
    _, centre, z2, z3, r2, zr2 = (sums / sums[..., :1].real.clamp(min=1e-6)).unbind(-1)
    # Moments about the centre: of z², |z|², z³ and z|z|².
    stretch = z2 - centre**2
    spread = (r2.real - centre.abs() ** 2).clamp(min=1e-12)
    cubic = z3 - 3 * centre * z2 + 2 * centre**3
    lean = zr2 - 2 * centre * r2 - centre.conj() * z2 + 2 * centre * centre.abs() ** 2
    direction = torch.exp(0.5j * stretch.angle())
    skew = (cubic * direction.conj() ** 3 + 3 * lean * direction.conj()).real
    # Only rounding can make the stretch exceed the spread, as it does for a mask of one pixel.
    length = stretch.abs().minimum(spread) / spread.sqrt()
    axis = axis_scale * length * direction * torch.where(skew < 0, -1, 1)
    return torch.cat(
        [torch.view_as_real(centre), torch.view_as_real(axis), spread.sqrt()[..., None]], -1
    ).to(masks.device)
