"""A decoder that cuts the first frame into layers, which it moves, takes up and puts down.

It starts out sharp, and has only to learn what moves and how. A CPU has time for that.

A carried layer moves with the body while it is held, and else with the background. It is cut from
the first frame, where something loose lay within the body's reach at the moment that it was taken.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from worldloom.cdlam.decoder import VideoTransformer
from worldloom.extensions.layered.config import CELL, LayeredDecoderConfig, LayersConfig
from worldloom.extensions.layered.warping import covered, each_moved, moved, near
from worldloom.training.layers import Block, Transformer, conv_relu, enlarging
from worldloom.training.pixels import filled

KINDS = 2  # of things, each with a reach of its own
MAX_REACH = 0.2  # of the frame, from the body

# What a unit of output is, in half frames: a change of x and of y, by x, by y and by itself.
AFFINE_UNITS = [[0.02, 0.02, 0.06], [0.02, 0.02, 0.06]]
LIGHT_UNIT = 0.02
FILL_CORRECTION = 0.1


def carried_motions(holding: Tensor, body: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
    """For whether the body is `holding` in each step (B, T), and its steps (B, T, 2, 3) over the
    background: whether each of its first holds has begun (B, T, count); how far it moved before
    that hold; and how far it has moved during it, both (B, T, count, 2, 3)."""
    holds = (holding & ~F.pad(holding, (1, -1))).cumsum(1)[..., None]
    turns = torch.arange(1, count + 1, device=holding.device)
    begun = holds >= turns
    lasting = (holds == turns) & holding[..., None]
    before, during = (
        (steps[..., None, None] * body[:, :, None]).cumsum(1) for steps in (~begun, lasting)
    )
    return begun, before, during


class Grasp(nn.Module):
    """Reads from a frame's features what is loose, and where the body can reach it."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.maps = nn.Conv2d(channels, 2 * KINDS, 3, 1, 1)

    def forward(self, features: Tensor, approach: Tensor, body: Tensor) -> Tensor:
        """The opacities (B, n, count, 1, H, W) of what is taken after each `approach`
        (B, n, count, 2, 3), for features (B, C, H / 2, W / 2) and the `body` (B, 1, H, W)."""
        logits = F.interpolate(3 * self.maps(features.float()), scale_factor=2, mode="bilinear")
        loose, reach = logits.sigmoid().chunk(2, 1)
        reach = reach * near(body, round(MAX_REACH * min(body.shape[2:])))
        taken = (moved(reach, approach.flatten(1, 2)) * loose[:, None]).amax(2, keepdim=True)
        return taken.unflatten(1, approach.shape[1:3])


class Holds(NamedTuple):
    """Whether the body holds something in each of the `steps` (B, T), and a generous mask of the
    `body` (B, 1, H, W) in the first frame, without what it holds there."""

    steps: Tensor
    body: Tensor


class Warp(NamedTuple):
    """`frames` (B, n, 3, H, W), the `penalty` on the moving layers' area, and how far those
    layers cover each pixel of the first frame (B, 1, H, W)."""

    frames: Tensor
    penalty: Tensor
    movers: Tensor | None = None


def _at(values: Tensor, sampled: Tensor | None) -> Tensor:
    """Of values (B, T, ...), those of the steps `sampled` (B, n), or all."""
    if sampled is None:
        return values
    return values[torch.arange(len(values), device=values.device)[:, None], sampled]


class MotionLayers(nn.Module):
    def __init__(
        self, config: LayersConfig, size: tuple[int, int], latent_dim: int, carried: int = 0
    ) -> None:
        super().__init__()
        self.config = config
        self.carried = carried
        fine, width = config.channels, config.transformer.width
        self.layers = 1 + config.moving
        self.units = nn.Buffer(torch.tensor(AFFINE_UNITS), persistent=False)
        self.to_half = nn.Sequential(nn.PixelUnshuffle(2), conv_relu(12, fine))
        self.to_quarter = conv_relu(fine, 2 * fine, 2)
        self.to_tokens = nn.Conv2d(2 * fine, width, 2, 2)
        self.positions = nn.Parameter(0.1 * torch.randn(size[0] * size[1] // CELL**2, width))
        self.embed_latent = nn.Linear(latent_dim, width)
        self.transformer = Transformer(config.transformer)
        self.from_tokens = enlarging(width, 2 * fine)
        self.at_quarter = conv_relu(2 * fine, 2 * fine)
        self.from_quarter = enlarging(2 * fine, fine)
        self.at_half = conv_relu(fine, fine)
        self.cut = enlarging(fine, config.moving + 3)
        self.steer = nn.Linear(width, 6 * self.layers + 1)
        self.steer_directly = nn.Linear(latent_dim, 6 * self.layers + 1, bias=False)
        for weight in self.steer.parameters():
            nn.init.zeros_(weight)
        self.grasp = Grasp(fine) if carried else None

    def start_from(self, other: "MotionLayers") -> None:
        """Take the weights of a decoder with no more blocks. The rest start by changing nothing,
        as do those that read latents of another width."""
        for block in self.transformer.blocks:
            assert isinstance(block, Block)
            block.start_as_identity()
        own = self.state_dict()
        for name, weight in other.state_dict().items():
            own[name] = weight if weight.shape == own[name].shape else torch.zeros_like(own[name])
        self.load_state_dict(own)

    def _read(self, frame: Tensor, latents: Tensor) -> tuple[Tensor, Tensor]:
        """The frame's features (B, channels, H / 2, W / 2), and each step's motion."""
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
        return half, steps

    def _cut(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Each moving layer's opacity (B, moving, H, W), and logits of what they hide."""
        cut = self.cut(features).float()
        return (3 * cut[:, 3:] - 1).sigmoid(), cut[:, :3]

    def movers(self, frame: Tensor) -> Tensor:
        """(B, 1, H, W): how far the moving layers cover each pixel of a frame (B, 3, H, W)."""
        no_step = frame.new_zeros(len(frame), 1, self.embed_latent.in_features)
        return self._cut(self._read(frame, no_step)[0])[0].amax(1, keepdim=True)

    def forward(
        self,
        frame: Tensor,
        latents: Tensor,
        sampled: Tensor | None = None,
        holds: Holds | None = None,
    ) -> Warp:
        """A frame (B, 3, H, W) and latents (B, T, Z) to T frames, or to those `sampled` (B, n)."""
        features, steps = self._read(frame, latents)
        opacities, hidden = self._cut(features)
        with torch.autocast(frame.device.type, enabled=False):
            motions = steps[..., 1:].unflatten(2, (self.layers, 2, 3)) * self.units
            affines = _at(motions.cumsum(1), sampled)
            movers = opacities.amax(1, keepdim=True)
            if self.grasp and holds:
                opacities = opacities * holds.body
            scene = frame.lerp(self._beneath(frame, movers, hidden), opacities.amax(1, True))
            if self.grasp and holds:
                body = motions[:, :, 1] - motions[:, :, 0]
                begun, approach, carry = (
                    _at(path, sampled) for path in carried_motions(holds.steps, body, self.carried)
                )
                taken = self.grasp(features, approach, holds.body) * begun[..., None, None, None]
                image = self._carrying(scene, hidden, taken, affines[:, :, 0], carry)
            else:
                image = moved(scene, affines[:, :, 0])
            for layer, opacity in enumerate(opacities.split(1, 1), 1):
                image = covered(image, moved(torch.cat([frame, opacity], 1), affines[:, :, layer]))
            light = 1 + LIGHT_UNIT * _at(steps[..., 0].cumsum(1), sampled)
            penalty = self.config.sparsity * movers.mean()
            return Warp(image * light[..., None, None, None], penalty, movers)

    def _beneath(self, frame: Tensor, holes: Tensor, logits: Tensor) -> Tensor:
        """What lies under the `holes` (B, 1, H, W) of a frame."""
        if not self.config.inpaint:
            return logits.sigmoid()
        return filled(frame, (1 - holes) ** 2) + FILL_CORRECTION * logits

    def _carrying(
        self, scene: Tensor, hidden: Tensor, taken: Tensor, camera: Tensor, carry: Tensor
    ) -> Tensor:
        """The scene as the `camera` (B, n, 2, 3) sees it, with each layer that was `taken`
        (B, n, carried, 1, H, W) moved further by its `carry` (B, n, carried, 2, 3)."""
        holes = taken.amax(2)
        scenes = scene[:, None].expand(-1, holes.shape[1], -1, -1, -1)
        logits = hidden.repeat_interleave(holes.shape[1], 0)
        beneath = self._beneath(scenes.flatten(0, 1), holes.flatten(0, 1), logits)
        image = each_moved(scenes.lerp(beneath.view(scenes.shape), holes), camera)
        for opacity, further in zip(taken.unbind(2), carry.unbind(2), strict=True):
            image = covered(image, each_moved(torch.cat([scenes, opacity], 2), camera + further))
        return image


class LayeredDecoder(nn.Module):
    """The layers `warp` the first frame, and the paper's video transformer may `finish` that."""

    def __init__(
        self,
        config: LayeredDecoderConfig,
        size: tuple[int, int],
        latent_dim: int,
        frames: int,
        noisy: bool,
        carried: int = 0,
    ) -> None:
        super().__init__()
        self.layers = (
            MotionLayers(config.layers, size, latent_dim, carried) if config.layers else None
        )
        self.video_transformer = (
            VideoTransformer(config.video_transformer, size, latent_dim, frames, noisy)
            if config.video_transformer
            else None
        )

    def warp(
        self,
        frame: Tensor,
        latents: Tensor,
        sampled: Tensor | None = None,
        holds: Holds | None = None,
    ) -> Warp:
        """A frame (B, 3, H, W) and latents (B, T, Z) to frames (B, T, 3, H, W), all in 0..1."""
        if self.layers:
            return self.layers(frame, latents, sampled, holds)
        return Warp(frame[:, None].expand(-1, latents.shape[1], -1, -1, -1), frame.new_zeros(()))

    def finish(self, warped: Tensor, latents: Tensor, *noise: Tensor) -> Tensor:
        if not self.video_transformer:
            return warped
        output = self.video_transformer(warped, latents, *noise)
        return warped + output if self.layers else output.sigmoid()
