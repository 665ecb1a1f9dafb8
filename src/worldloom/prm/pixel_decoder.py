"""A small network that renders a vector as changes to a background."""

import torch.nn.functional as F
from torch import Tensor, nn

CELL = 8  # pixels a side that one cell of the grid renders
RENAMED = (("draw", "pixel_decoder"), ("paint", "head"))  # in the checkpoints of its users


class PixelDecoder(nn.Module):
    def __init__(self, inputs: int, channels: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.size, grid = size, [-(-side // CELL) for side in size]
        self.layers = nn.Sequential(
            nn.Linear(inputs, 4 * channels), nn.GELU(),
            nn.Linear(4 * channels, channels * grid[0] * grid[1]),
            nn.Unflatten(1, (*grid, channels)),
            nn.LayerNorm(channels), nn.GELU(), nn.Linear(channels, 2 * channels), nn.GELU(),
        )  # fmt: skip
        self.head = nn.Linear(2 * channels, 3 * CELL**2)
        for weight in self.head.parameters():
            nn.init.zeros_(weight)

    def forward(self, vectors: Tensor) -> Tensor:
        """(B, inputs) to (B, H, W, 3)."""
        pixels = F.pixel_shuffle(self.head(self.layers(vectors)).movedim(-1, 1), CELL)
        return pixels[..., : self.size[0], : self.size[1]].movedim(1, -1).float()
