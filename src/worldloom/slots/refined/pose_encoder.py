"""VideoSAUR's slots under a mask of each kind of object, frame by frame: pose, then appearance."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from worldloom.nn.pixels import patch_means, resized_video
from worldloom.slots.encoder import SavedEncoder
from worldloom.slots.poses import AXIS, mask_poses
from worldloom.slots.refined.appearance import SteadyAxes
from worldloom.slots.refined.config import PosesConfig
from worldloom.slots.refined.mask_network import PixelNetwork
from worldloom.slots.videosaur.encoder import BLOCK_FRAMES, SlotEncoder, SlotEncoderConfig
from worldloom.store.episodes import Frames, require_frames

APPEARANCE_UNIT = 0.001  # in frame widths: in a planner's cost, it must not outweigh the pose
MAX_FLIPS = 0.1  # the share of steps in which an axis may turn right round, and still be kept
ALIGNED = 0.9  # a cosine
FAINT = 0.2  # the share of a pixel under which it is no part of an object


class KindNetwork(PixelNetwork):
    """Logits of the background, and then of each kind."""

    def loss(self, frames: Tensor, labels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return F.cross_entropy(self.logits(frames), labels.long()), {}

    def logits(self, frames: Tensor) -> Tensor:
        return 4 * self(frames)


def _heaviest_regions(shares: np.ndarray) -> np.ndarray:
    """Of soft masks (n, H, W), each one's heaviest region: a far speck would ruin its moments."""
    kept = np.zeros_like(shares)
    for mask, share in zip(kept, shares, strict=True):
        count, regions = cv2.connectedComponents((share > FAINT).astype(np.uint8))
        if count > 1:
            heaviest = 1 + np.bincount(regions.ravel(), share.ravel())[1:].argmax()
            np.copyto(mask, share, where=regions == heaviest)
    return kept


def is_directed(axes: np.ndarray) -> np.ndarray:
    """For axes (T, kinds, 2): whether each kind's keeps to one end of its object.

    That of a symmetric one flips at random, which a planner would take for a half turn.
    """
    lengths = np.linalg.norm(axes, axis=2, keepdims=True)
    units = axes / np.maximum(lengths, 1e-9)
    cosines = (units[1:] * units[:-1]).sum(2)
    return (cosines < -ALIGNED).sum(0) <= MAX_FLIPS * (np.abs(cosines) > ALIGNED).sum(0)


class PoseSlotsConfig(SlotEncoderConfig):
    poses: PosesConfig
    kinds: PositiveInt


class PoseSlots(SavedEncoder):
    """Slot k is always of kind k. The rest are all zeros, and the last is the background."""

    model_name = "pose_videosaur"
    config_type = PoseSlotsConfig
    framewise = True

    def __init__(self, config: PoseSlotsConfig) -> None:
        super().__init__()
        self.config: PoseSlotsConfig = config
        self.coarse = SlotEncoder(SlotEncoderConfig(features=config.features, model=config.model))
        self.network = KindNetwork(config.poses.width, 1 + config.kinds)
        self.axes = SteadyAxes(config.model.slot_dim, config.poses.appearance_axes)
        self.directed = torch.nn.Buffer(torch.ones(config.kinds, 1))

    def _masks(self, frames: np.ndarray) -> Tensor:
        """(T, kinds, S, S)."""
        small = torch.from_numpy(resized_video(frames, self.config.poses.image_size))
        shares = self.network.logits(small.to(self.axes.basis.device)).softmax(1)[:, 1:]
        kept = _heaviest_regions(shares.flatten(0, 1).cpu().numpy())
        return torch.from_numpy(kept).to(shares).view(shares.shape)

    @torch.no_grad()
    def described(self, frames: np.ndarray) -> tuple[Tensor, Tensor]:
        """Each kind's pose (T, kinds, 5), and VideoSAUR's slot under its mask (T, kinds, D)."""
        masks = self._masks(frames)
        patches = patch_means(masks, self.config.features.backbone.grid).flatten(2)
        features = self.coarse.features(torch.from_numpy(frames))[0]
        learned = self.coarse.videosaur.slots_under(features, F.normalize(patches, 1, -1))
        with torch.autocast(masks.device.type, enabled=False):
            return mask_poses(masks, self.config.poses.axis_scale), learned.float()

    def encode(self, frames: Frames) -> Tensor:
        """Slots (T, N, D) for RGB frames (T, H, W, 3) uint8 of any size."""
        require_frames(frames)
        blocks = []
        for start in range(0, len(frames), BLOCK_FRAMES):
            poses, learned = self.described(np.array(frames[start : start + BLOCK_FRAMES]))
            poses[..., AXIS] *= self.directed
            blocks.append(torch.cat([poses, APPEARANCE_UNIT * self.axes(learned)], 2))
        return F.pad(torch.cat(blocks), (0, 0, 0, self.config.model.num_slots - self.config.kinds))

    @torch.no_grad()
    def labels(self, frames: Frames) -> np.ndarray:
        """Each pixel's slot (T, H, W) uint8."""
        require_frames(frames)
        shares, kinds = F.interpolate(self._masks(np.array(frames)), frames.shape[1:3]).max(1)
        return kinds.where(shares > 0.5, self.config.model.num_slots - 1).byte().cpu().numpy()

    def pixel_slots(self, frames: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return self.labels(frames)
