"""A slot encoder for scenes in which each object has a colour of its own.

The colours are found without labels. A slot is the geometry of its colour's mask, at the frame's
own resolution, so it holds a pose to a fraction of a pixel.
"""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.data.store.episodes import Frames
from worldloom.encoders.base import Fitting, SavedEncoder
from worldloom.encoders.config import ColourSettings, ColourSlotsConfig
from worldloom.encoders.poses import mask_poses
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.arguments import checked, rgb

FITTING_VIDEOS, FITTING_FRAMES = 64, 8
BLOCK_FRAMES = 64
FLAT = 16  # levels within which neighbouring pixels count as one colour
# A pixel is purely one colour when its distance to it is under this share of that to the next.
PURE = 0.5


def find_colours(frames: Tensor, count: int) -> Tensor:
    """The commonest flat colour of frames (n, H, W, 3), then each next furthest from all so far."""
    frames = frames.float()
    corner = frames[:, :-1, :-1]
    flat = (
        torch.maximum(
            (frames[:, 1:, :-1] - corner).abs(), (frames[:, :-1, 1:] - corner).abs()
        ).amax(3)
        < FLAT
    )
    pixels = corner[flat]
    bins = (pixels // FLAT @ torch.tensor([256.0, 16, 1])).long()
    counts = bins.bincount(minlength=4096)
    common = counts >= len(frames) / 2
    means = (
        torch.zeros(4096, 3, dtype=torch.double).index_add(0, bins, pixels.double())[common]
        / counts[common, None]
    )
    if len(means) < count:
        raise WorldloomError(
            f"the videos have {len(means)} flat colours, too few for {count} colour slots"
        )
    chosen = means[counts[common].argmax()][None]
    while len(chosen) < count:
        chosen = torch.cat([chosen, means[torch.cdist(means, chosen).amin(1).argmax()][None]])
    near = (torch.cdist(chosen, means) < 2 * FLAT) * counts[common].double()
    return (near @ means / near.sum(1, keepdim=True)).float()


class ColourSlots(SavedEncoder):
    model_name = "colour_slots"
    config_type = ColourSlotsConfig
    framewise = keeps_order = True
    colours: Tensor
    is_scenery: Tensor
    scenery: Tensor

    def __init__(self, config: ColourSlotsConfig) -> None:
        super().__init__()
        self.config: ColourSlotsConfig = config
        self.register_buffer("colours", torch.zeros(config.num_slots, 3))
        self.register_buffer("is_scenery", torch.zeros(config.num_slots, dtype=torch.bool))
        self.register_buffer("scenery", torch.zeros(config.num_slots, 5))

    def masks(self, frames: Tensor) -> Tensor:
        """Each slot's share (T, N, H, W) of each pixel of frames (T, H, W, 3).

        A pixel is shared among the colours that fill a square of pixels beside it, by its closeness
        to each. That unmixes an edge, and keeps a blend from passing for a third colour.
        """
        pixels = frames.to(self.colours).permute(0, 3, 1, 2).contiguous()
        distances = sum(
            (pixels[:, None, c] - self.colours[:, c, None, None]) ** 2 for c in range(3)
        )
        assert isinstance(distances, Tensor)
        distances = distances.sqrt_().add_(1e-3)
        # At most one colour can be within PURE of every other's distance.
        others = torch.stack([distances.roll(k, 1) for k in range(1, len(self.colours))]).amin(0)
        pure = distances < PURE * others
        near = F.pad(
            pure[..., 1:, 1:] & pure[..., :-1, 1:] & pure[..., 1:, :-1] & pure[..., :-1, :-1],
            (2, 2, 2, 2),
        )
        for axis in (2, 3):
            side = frames.shape[axis - 1]
            near = (
                near.narrow(axis, 0, side)
                | near.narrow(axis, 1, side)
                | near.narrow(axis, 2, side)
                | near.narrow(axis, 3, side)
            )
        closeness = near / distances
        return closeness / closeness.sum(1, keepdim=True).clamp(min=1e-9)

    def fit(self, frames: Tensor) -> None:
        """Fit to sample frames (n, H, W, 3) uint8.

        A colour that keeps to the same pixels is scenery. Its slot stays fixed, since its mask
        changes only where other things cover it.
        """
        self.colours = find_colours(frames, self.config.num_slots)
        masks = self.masks(frames)
        usual = masks.mean(0)
        self.is_scenery = usual.square().sum((1, 2)) > self.config.scenery_share * usual.sum((1, 2))
        self.scenery = mask_poses(masks, self.config.axis_scale).median(0).values

    @checked(frames=rgb("T"))
    def encode(self, frames: Frames) -> Tensor:
        """Slots (T, N, 8) for RGB frames (T, H, W, 3) uint8 of any size."""
        blocks = []
        with torch.autocast(self.colours.device.type, enabled=False):
            for start in range(0, len(frames), BLOCK_FRAMES):
                masks = self.masks(torch.from_numpy(np.array(frames[start : start + BLOCK_FRAMES])))
                blocks.append(mask_poses(masks, self.config.axis_scale))
        geometry = torch.where(self.is_scenery[:, None], self.scenery, torch.cat(blocks))
        return torch.cat([geometry, (self.colours / 255).expand(len(frames), -1, -1)], 2)

    @checked(frames=rgb("T"))
    def labels(self, frames: Frames) -> np.ndarray:
        """Each pixel's slot, (T, H, W) uint8."""
        return self.masks(torch.from_numpy(np.array(frames))).max(1).indices.byte().cpu().numpy()

    def pixel_slots(self, frames: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return self.labels(frames)


def fit_colour_slots(settings: ColourSettings, job: Fitting) -> ColourSlots:
    episodes = job.episodes
    rng = np.random.default_rng(job.seed)
    encoder = ColourSlots(settings.colours)
    videos = (
        episodes.sequence(name, "frames")
        for name in rng.permutation(episodes.names("train"))[:FITTING_VIDEOS]
    )
    encoder.fit(
        torch.from_numpy(
            np.concatenate(
                [video[rng.integers(len(video), size=FITTING_FRAMES)] for video in videos]
            )
        )
    )
    return encoder.eval()
