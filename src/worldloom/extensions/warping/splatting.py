"""Moving an image forward along a flow, and following pixels through a video's own flow."""

import torch
import torch.nn.functional as F
from torch import Tensor


def pixel_centres(height: int, width: int, device: torch.device) -> Tensor:
    """(2, H, W): x and y, in -1..1."""
    axes = ((2 * torch.arange(side, device=device) + 1) / side - 1 for side in (width, height))
    return torch.stack(torch.meshgrid(*axes, indexing="xy"))


def splatted(values: Tensor, flow: Tensor) -> Tensor:
    """The sums (B, C, H, W) that values (B, C, H, W) leave, when each moves by its `flow`
    (B, 2, H, W), in pixels, and is shared among the four pixels around where it lands."""
    batch, channels, height, width = values.shape
    # What leaves the picture lands in a margin, which is cut off.
    x = (flow[:, 0] + torch.arange(1, width + 1, device=flow.device)).clamp(0, width + 1)
    y = (flow[:, 1] + torch.arange(1, height + 1, device=flow.device)[:, None]).clamp(0, height + 1)
    left, top = x.detach().floor(), y.detach().floor()
    right, lower = (x - left).flatten(1)[:, None], (y - top).flatten(1)[:, None]
    corner = (top * (width + 3) + left).long().flatten(1)[:, None]
    sums = values.new_zeros(batch, channels, (height + 3) * (width + 3))
    for row, row_share in enumerate((1 - lower, lower)):
        for column, share in enumerate((1 - right, right)):
            places = (corner + row * (width + 3) + column).expand(-1, channels, -1)
            sums.scatter_add_(2, places, values.flatten(2) * (row_share * share))
    return sums.view(batch, channels, height + 3, width + 3)[..., 1:-2, 1:-2]


@torch.no_grad()
def chained(steps: Tensor) -> tuple[Tensor, Tensor]:
    """From each step's flow (B, T, 2, h, w), in half frames: how far each cell of the first frame
    has moved (B, T, 2, h, w), and whether it has stayed in the picture so far (B, T, 1, h, w)."""
    home = pixel_centres(steps.shape[3], steps.shape[4], steps.device)
    places = [home.expand(len(steps), -1, -1, -1)]
    for step in steps.unbind(1):
        moves = F.grid_sample(step, places[-1].movedim(1, -1), align_corners=False)
        places.append(places[-1] + moves)
    path = torch.stack(places, 1)
    return path[:, 1:] - home, (path[:, :-1].abs() > 1).any(2, keepdim=True).cumsum(1) == 0
