"""The `motion` encoder: slots that start with an object's geometry or pose, from a learned mask.

Its appearance follows, for which a VideoSAUR (`coarse`) pools the features under that mask.
"""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
import scipy.linalg
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from worldloom.data.store.episodes import Frames
from worldloom.encoders.base import SavedEncoder
from worldloom.encoders.geometry import (
    CENTRE,
    EXTENT,
    GEOMETRY,
    group_sums,
    mask_geometry,
    outline_labels,
)
from worldloom.encoders.poses import AXIS, mask_poses
from worldloom.encoders.videosaur import BLOCK_FRAMES, SlotEncoder, SlotEncoderConfig
from worldloom.extensions.motion.config import GeometryConfig, PosesConfig
from worldloom.extensions.motion.mask_network import (
    MAX_OBJECTS,
    MaskNetwork,
    PixelNetwork,
    assign_slots,
    instances,
)
from worldloom.training.arguments import checked, floats, frame_size, rgb
from worldloom.training.pixels import patch_means, resized_video

RINGS = 4
PROFILE = 6 * RINGS
SHRINKAGE = 0.01  # added to the variance within tracks, of inputs whose variance is 1

APPEARANCE_UNIT = 0.001  # in frame widths: in a planner's cost, it must not outweigh the pose
MAX_FLIPS = 0.1  # the share of steps in which an axis may turn right round, and still be kept
ALIGNED = 0.9  # a cosine
FAINT = 0.2  # the share of a pixel under which it is no part of an object


def colour_profiles(frames: np.ndarray, labels: np.ndarray, geometry: np.ndarray) -> np.ndarray:
    """(T, N, PROFILE): the mean and spread of each mask's colours, in rings about its centre.

    `labels` (T, H, W) index `geometry` (T, N, G), whose last slot is the background.
    """
    count, slots = geometry.shape[:2]
    frame, row, column = np.nonzero(labels < slots - 1)
    slot = labels[frame, row, column]
    positions = (np.stack([column, row], 1) + 0.5) / labels.shape[:0:-1]
    distances = np.linalg.norm(positions - geometry[frame, slot, CENTRE], axis=1)
    ring = np.minimum(RINGS * distances / geometry[frame, slot, EXTENT], RINGS - 1).astype(int)
    colours = frames[frame, row, column].astype(float)
    values = np.c_[np.ones(len(colours)), colours, colours**2]
    sums = group_sums((frame * slots + slot) * RINGS + ring, values, count * slots * RINGS)
    sums = sums.reshape(count, slots, RINGS, -1)
    whole = sums.sum(2, keepdims=True)
    sums += whole / np.maximum(whole[..., :1], 1)  # a ring that is out of view is as the whole
    means, squares = np.split(sums[..., 1:] / np.maximum(sums[..., :1], 1e-9), 2, -1)
    spreads = np.sqrt(np.maximum(squares - means**2, 0))
    return np.concatenate([means, spreads], -1, dtype=np.float32).reshape(count, slots, PROFILE)


class SteadyAxes(nn.Module):
    """A projection on the axes that differ most between tracks and least along them.

    This is linear discriminant analysis with each track as a class, so it needs no labels. It drops
    the position code of a learned slot, which geometry gives better.
    """

    centre: Tensor
    basis: Tensor

    def __init__(self, inputs: int, axes: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(inputs))
        self.register_buffer("basis", torch.eye(inputs, axes))

    def fit(self, tracks: Iterable[np.ndarray]) -> None:
        """Fit to tracks (frames, inputs). Each axis gets a variance of 1."""
        tracks = [track.astype(float) for track in tracks if len(track) > 1]
        if not tracks:
            return
        rows = np.concatenate(tracks)
        scale = rows.std(0) + 1e-6
        deviations = np.concatenate([track - track.mean(0) for track in tracks]) / scale
        within = np.cov(deviations.T) + SHRINKAGE * np.eye(len(scale))
        _, axes = scipy.linalg.eigh(np.cov((rows / scale).T), within)
        basis = axes[:, ::-1][:, : self.basis.shape[1]] / scale[:, None]
        self.centre.copy_(torch.from_numpy(rows.mean(0)))
        self.basis.copy_(torch.from_numpy(basis / ((rows @ basis).std(0) + 1e-3)))

    def forward(self, values: Tensor) -> Tensor:
        with torch.autocast(values.device.type, enabled=False):
            return (values.float() - self.centre) @ self.basis


class RefinedSlotsConfig(SlotEncoderConfig):
    geometry: GeometryConfig


def squeezed(frames: np.ndarray, side: int) -> np.ndarray:
    if frames.shape[1:3] == (side, side):
        return frames
    return np.stack([cv2.resize(f, (side, side), interpolation=cv2.INTER_AREA) for f in frames])


class RefinedSlots(SavedEncoder):
    """Objects are found frame by frame, and tracked through the video. See `geometry`."""

    model_name = "motion_slots"
    config_type = RefinedSlotsConfig
    has_geometry = True

    def __init__(self, config: RefinedSlotsConfig) -> None:
        super().__init__()
        self.config: RefinedSlotsConfig = config
        self.coarse = SlotEncoder(SlotEncoderConfig(features=config.features, model=config.model))
        self.masks = MaskNetwork(config.geometry.width)
        self.axes = SteadyAxes(PROFILE + config.model.slot_dim, config.geometry.appearance_axes)

    def _detect(self, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Labels (T, S, S), and by label (T, K, C): geometry, colour profile and learned slot."""
        small = squeezed(frames, self.config.geometry.image_size)
        device = self.axes.basis.device
        outputs = self.masks(torch.from_numpy(small).to(device)).cpu().numpy()
        found = [instances(output, float(self.masks.radius)) for output in outputs]
        labels, centres = (np.stack(part) for part in zip(*found, strict=True))
        geometry = mask_geometry(labels, MAX_OBJECTS + 1, centres)

        grid = self.config.features.backbone.grid
        frame, row, column = np.nonzero(labels < MAX_OBJECTS)
        patch = row * grid // labels.shape[1] * grid + column * grid // labels.shape[2]
        cells = np.ravel_multi_index(
            (frame, labels[frame, row, column], patch), (*geometry.shape[:2], grid**2)
        )
        areas = np.bincount(cells, minlength=geometry[..., 0].size * grid**2)
        shares = torch.from_numpy(areas).to(self.axes.basis).view(*geometry.shape[:2], -1)
        features = self.coarse.features(torch.from_numpy(frames))[0]
        learned = self.coarse.videosaur.slots_under(features, F.normalize(shares, 1, -1))
        parts = [geometry, colour_profiles(small, labels, geometry), learned.float().cpu().numpy()]
        return labels, np.concatenate(parts, -1)

    def _detections(self, frames: Frames) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for start in range(0, len(frames), BLOCK_FRAMES):
            yield self._detect(np.array(frames[start : start + BLOCK_FRAMES]))

    def _owners(self, detections: np.ndarray) -> np.ndarray:
        profiles = detections[..., GEOMETRY : GEOMETRY + PROFILE]
        colours = profiles.reshape(*profiles.shape[:2], -1, 6)[:, :, 1:, :3].mean(2)
        radius = float(self.masks.radius) / self.config.geometry.image_size
        return assign_slots(detections, colours, radius, self.config.model.num_slots)

    @torch.no_grad()
    def tracked(self, frames: Frames) -> np.ndarray:
        """(T, N, C): slots whose appearance is not yet projected."""
        detections = np.concatenate([found for _, found in self._detections(frames)])
        slots = np.zeros((len(frames), self.config.model.num_slots, detections.shape[2]), "float32")
        slots[np.arange(len(frames))[:, None], self._owners(detections)] = detections
        slots[:, -1] = 0
        return slots

    @checked(frames=rgb("T"))
    def encode(self, frames: Frames) -> Tensor:
        """Slots (T, N, D) for RGB frames (T, H, W, 3) uint8 of any size."""
        slots = torch.from_numpy(self.tracked(frames)).to(self.axes.basis)
        appearance = self.axes(slots[..., GEOMETRY:]) * slots[..., :1]
        return torch.cat([slots[..., :GEOMETRY], appearance], -1)

    @torch.no_grad()
    @checked(frames=rgb("T"))
    def labels(self, frames: Frames) -> np.ndarray:
        """Each pixel's slot (T, H, W) uint8, by the mask network."""
        labels, detections = map(np.concatenate, zip(*self._detections(frames), strict=True))
        slots = self._owners(detections)[np.arange(len(labels))[:, None, None], labels]
        size = frames.shape[2], frames.shape[1]
        return np.stack([cv2.resize(s, size, interpolation=cv2.INTER_NEAREST_EXACT) for s in slots])

    @torch.no_grad()
    @checked(slots=floats("T", "N", "D"), size=frame_size)
    def segment(self, slots: Tensor, size: tuple[int, int]) -> np.ndarray:
        """For slots (T, N, D), each pixel's slot (T, H, W) uint8 by their outlines."""
        return outline_labels(slots.cpu().numpy(), size)


class KindNetwork(PixelNetwork):
    """Logits of the background, and then of each kind."""

    def loss(self, frames: Tensor, labels: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The mean cross-entropy of each pixel's kind (B, H, W), where 0 is the background."""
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

    model_name = "motion_poses"
    config_type = PoseSlotsConfig
    framewise = keeps_order = True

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

    @checked(frames=rgb("T"))
    def encode(self, frames: Frames) -> Tensor:
        """Slots (T, N, D) for RGB frames (T, H, W, 3) uint8 of any size."""
        blocks = []
        for start in range(0, len(frames), BLOCK_FRAMES):
            poses, learned = self.described(np.array(frames[start : start + BLOCK_FRAMES]))
            poses[..., AXIS] *= self.directed
            blocks.append(torch.cat([poses, APPEARANCE_UNIT * self.axes(learned)], 2))
        return F.pad(torch.cat(blocks), (0, 0, 0, self.config.model.num_slots - self.config.kinds))

    @torch.no_grad()
    @checked(frames=rgb("T"))
    def labels(self, frames: Frames) -> np.ndarray:
        """Each pixel's slot (T, H, W) uint8."""
        shares, kinds = F.interpolate(self._masks(np.array(frames)), frames.shape[1:3]).max(1)
        return kinds.where(shares > 0.5, self.config.model.num_slots - 1).byte().cpu().numpy()

    def pixel_slots(self, frames: np.ndarray, slots: np.ndarray) -> np.ndarray:
        return self.labels(frames)
