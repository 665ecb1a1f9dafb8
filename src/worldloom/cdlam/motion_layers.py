"""A decoder that cuts the first frame into layers and moves each one.

It starts out sharp, and has only to learn what moves and how. A CPU has time for that.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cdlam.config import CELL, LayersConfig
from worldloom.nn.layers import Block, Transformer

# What a unit of output is, in half frames: a change of x and of y, by x, by y and by itself.
AFFINE_UNITS = [[0.02, 0.02, 0.06], [0.02, 0.02, 0.06]]
LIGHT_UNIT = 0.02


def _conv(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.ReLU(inplace=True))


def _doubling(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, 4 * outputs, 1), nn.PixelShuffle(2))


def _moved(image: Tensor, affine: Tensor) -> Tensor:
    """An image (B, C, H, W) read at each of n displacements (B, n, 2, 3): (B, n, C, H, W)."""
    batch, _, height, width = image.shape
    identity = torch.eye(2, 3, device=image.device)
    axes = (
        (2 * torch.arange(side, device=image.device) + 1) / side - 1 for side in (height, width)
    )
    homes = torch.cartesian_prod(*axes).flip(1)
    points = F.pad(homes, (0, 1), value=1) @ (identity + affine).mT
    moved = F.grid_sample(image, points, padding_mode="border", align_corners=False)
    return moved.view(batch, -1, affine.shape[1], height, width).transpose(1, 2)


class MotionLayers(nn.Module):
    def __init__(self, config: LayersConfig, size: tuple[int, int], latent_dim: int) -> None:
        super().__init__()
        fine, width = config.channels, config.transformer.width
        self.layers = 1 + config.moving
        self.units = nn.Buffer(torch.tensor(AFFINE_UNITS), persistent=False)
        self.to_half = nn.Sequential(nn.PixelUnshuffle(2), _conv(12, fine))
        self.to_quarter = _conv(fine, 2 * fine, 2)
        self.to_tokens = nn.Conv2d(2 * fine, width, 2, 2)
        self.positions = nn.Parameter(0.1 * torch.randn(size[0] * size[1] // CELL**2, width))
        self.embed_latent = nn.Linear(latent_dim, width)
        self.transformer = Transformer(config.transformer)
        self.from_tokens = _doubling(width, 2 * fine)
        self.at_quarter = _conv(2 * fine, 2 * fine)
        self.from_quarter = _doubling(2 * fine, fine)
        self.at_half = _conv(fine, fine)
        self.cut = _doubling(fine, config.moving + 3)
        self.steer = nn.Linear(width, 6 * self.layers + 1)
        self.steer_directly = nn.Linear(latent_dim, 6 * self.layers + 1, bias=False)
        for weight in self.steer.parameters():
            nn.init.zeros_(weight)

    def start_from(self, other: "MotionLayers") -> None:
        """Take the weights of a decoder with no more blocks. The rest start by changing nothing."""
        for block in self.transformer.blocks:
            assert isinstance(block, Block)
            block.start_as_identity()
        self.load_state_dict(self.state_dict() | other.state_dict())

    def _read(self, frame: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        """Each layer's opacity and what it hides (B, moving + 3, H, W), and each step's motion."""
        half = self.to_half(4 * (frame - 0.5))
        quarter = self.to_quarter(half)
        cells = self.to_tokens(quarter)
        patches = cells.flatten(2).mT + self.positions
        tokens = torch.cat([patches, self.embed_latent(latents)], 1)
        # Patches see each other. A step sees them, and the steps up to itself.
        count = patches.shape[1]
        order = (torch.arange(tokens.shape[1], device=frame.device) - count).clamp(min=-1)
        states = self.transformer(tokens, order[:, None] >= order)
        cells = states[:, :count].mT.unflatten(2, cells.shape[2:])
        quarter = self.at_quarter(quarter + self.from_tokens(cells))
        half = self.at_half(half + self.from_quarter(quarter))
        steps = self.steer(states[:, count:]).float() + self.steer_directly(latents).float()
        return self.cut(half).float(), steps

    def forward(self, frame: Tensor, latents: Tensor, sampled: Tensor | None = None) -> Tensor:
        """A frame (B, 3, H, W) and latents (B, T, Z) to T frames, or to those `sampled` (B, n)."""
        cut, steps = self._read(frame, latents)
        with torch.autocast(frame.device.type, enabled=False):
            total = steps.cumsum(1)
            total = total if sampled is None else total.take_along_dim(sampled[..., None], 1)
            affines = total[..., 1:].unflatten(2, (self.layers, 2, 3)) * self.units
            opacities = (3 * cut[:, 3:] - 1).sigmoid()
            occluded = cut[:, :3].sigmoid()
            image = _moved(frame.lerp(occluded, opacities.amax(1, keepdim=True)), affines[:, :, 0])
            for layer, opacity in enumerate(opacities.split(1, 1), 1):
                colour, cover = _moved(torch.cat([frame, opacity], 1), affines[:, :, layer]).split(
                    3, 2
                )
                image = image + cover * (colour - image)
            return image * (1 + LIGHT_UNIT * total[..., 0, None, None, None])
