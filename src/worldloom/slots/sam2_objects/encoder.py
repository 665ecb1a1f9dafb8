"""An object encoder that needs no training: SAM 2 objects, tracked, with pooled DINOv2 features."""

import hashlib
from functools import cached_property

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from worldloom.motion.masks import resized_masks
from worldloom.motion.sam2 import Sam2
from worldloom.nn.pixels import patch_means
from worldloom.pipeline.errors import WorldloomError
from worldloom.slots.dinov2 import Dinov2
from worldloom.slots.encoder import Fitting, SavedEncoder
from worldloom.slots.geometry import PRESENCE, mask_geometry, outline_labels
from worldloom.slots.sam2_objects.config import (
    Sam2ObjectsConfig,
    Sam2Settings,
)
from worldloom.slots.sam2_objects.prompting import Sam2Video
from worldloom.slots.sam2_objects.tracking import track_objects
from worldloom.store.episodes import Frames, require_frames
from worldloom.training.hardware import Hardware

TRACKING_SIDE = 256  # the longer side at which masks are kept, at most
# Added to each axis's variance, as a share of the largest, so that scaling does not blow up noise.
VARIANCE_FLOOR = 0.01


class SavedSam2ObjectsConfig(Sam2ObjectsConfig):
    backbone_width: PositiveInt


class Sam2Objects(SavedEncoder):
    """Slots are in the layout of `geometry`. It computes in the precision of its caller."""

    model_name = "sam2_objects"
    config_type = SavedSam2ObjectsConfig
    has_geometry = True

    def __init__(self, config: SavedSam2ObjectsConfig) -> None:
        super().__init__()
        self.config: SavedSam2ObjectsConfig = config
        self.centre = torch.nn.Buffer(torch.zeros(config.backbone_width))
        self.basis = torch.nn.Buffer(torch.eye(config.backbone_width, config.appearance_axes))

    @cached_property
    def sam(self) -> Sam2:
        """Loaded on first use, and kept out of the checkpoint."""
        return Sam2(self.config.sam, Hardware(device="cpu"))

    @cached_property
    def backbone(self) -> Dinov2:
        """Loaded on first use, and kept out of the checkpoint."""
        return Dinov2(self.config.backbone)

    def fingerprint(self) -> str:
        """The settings count too, since they and not the weights decide what the objects are."""
        text = super().fingerprint() + self.config.model_dump_json()
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def _tracked(self, frames: Frames) -> np.ndarray:
        """Each pixel's slot (T, h, w) uint8, at the size that objects are tracked at."""
        require_frames(frames)
        config = self.config
        scale = min(1, TRACKING_SIDE / max(frames.shape[1:3]))
        height, width = (max(1, round(side * scale)) for side in frames.shape[1:3])
        small = np.stack(
            [
                cv2.resize(frames[time], (width, height), interpolation=cv2.INTER_AREA)
                for time in range(len(frames))
            ]
        )
        self.sam.model.to(self.basis.device)
        segmenter = Sam2Video(self.sam, frames, (height, width))
        background = config.num_slots - 1
        objects = track_objects(small, segmenter, background, config.discovery, config.tracking)
        labels = np.full(small.shape[:3], background, np.uint8)
        for slot, regions in enumerate(objects):
            for time, region in regions.items():
                labels[time, region.mask] = slot
        return labels

    @torch.no_grad()
    def _pooled(self, frame: np.ndarray, labels: np.ndarray) -> Tensor:
        """The mean patch features (num_slots, C) under each slot of one frame's labels (h, w)."""
        device = self.basis.device
        features = self.backbone.to(device)(torch.tensor(np.array(frame)[None], device=device))[0]
        masks = torch.from_numpy(labels == np.arange(self.config.num_slots)[:, None, None])
        shares = patch_means(masks.float(), self.config.backbone.grid).flatten(1)
        with torch.autocast(device.type, enabled=False):
            return F.normalize(shares, p=1).to(device) @ features[0]

    def object_features(self, frame: np.ndarray) -> Tensor:
        """The pooled features (n, C) of the objects in one RGB frame (H, W, 3) uint8."""
        (labels,) = self._tracked(frame[None])
        return self._pooled(frame, labels)[np.setdiff1d(labels, self.config.num_slots - 1).tolist()]

    def fit(self, features: Tensor) -> None:
        """Fit the axes to objects' pooled features (n, C)."""
        rows = features.cpu().double()
        centred = rows - rows.mean(0)
        variances, axes = torch.linalg.eigh(centred.T @ centred / len(rows))
        # The second term holds the scale where all the objects look the same.
        floor = VARIANCE_FLOOR * (variances[-1] + rows.square().mean())
        self.centre.copy_(rows.mean(0))
        self.basis.copy_((axes / (variances + floor).sqrt()).flip(1)[:, : self.basis.shape[1]])

    @torch.no_grad()
    def encode(self, frames: Frames) -> Tensor:
        """Slots (T, num_slots, GEOMETRY + appearance_axes) for RGB frames (T, H, W, 3) uint8."""
        labels = self._tracked(frames)
        geometry = torch.from_numpy(mask_geometry(labels, self.config.num_slots)).to(self.basis)
        pooled = torch.stack([self._pooled(frames[time], own) for time, own in enumerate(labels)])
        with torch.autocast(pooled.device.type, enabled=False):
            appearance = (pooled - self.centre) @ self.basis
        return torch.cat([geometry, appearance * geometry[..., PRESENCE, None]], -1)

    def labels(self, frames: Frames) -> np.ndarray:
        """Each pixel's slot (T, H, W) uint8, by SAM's masks. It costs as much as `encode`."""
        tracked = self._tracked(frames)
        background = self.config.num_slots - 1
        labels = np.full(frames.shape[:3], background, np.uint8)
        for slot in np.setdiff1d(tracked, background):
            labels[resized_masks(tracked == slot, labels.shape[1:])] = slot
        return labels

    def segment(self, slots: Tensor | np.ndarray, size: tuple[int, ...]) -> np.ndarray:
        """Each pixel's slot (T, *size) uint8, by the outlines that slots (T, N, D) describe."""
        if isinstance(slots, Tensor):
            slots = slots.detach().float().cpu().numpy()
        return outline_labels(slots, size)


def fit_sam2_objects(settings: Sam2Settings, job: Fitting) -> Sam2Objects:
    """Fit the axes of appearance, which are all that is learned, on random training frames."""
    config = settings.sam2
    backbone = Dinov2(config.backbone)
    if config.appearance_axes > backbone.width:
        raise WorldloomError(
            f"{config.appearance_axes} axes are more than the {backbone.width} "
            f"of {config.backbone.model}"
        )
    saved = SavedSam2ObjectsConfig(**config.model_dump(), backbone_width=backbone.width)
    encoder = Sam2Objects(saved).to(job.hardware.torch_device())
    rng = np.random.default_rng(job.seed)
    names = np.resize(rng.permutation(job.episodes.names("train")), config.fitting_frames)
    videos = (job.episodes.sequence(name, "frames") for name in names)
    with job.hardware.autocast():
        features = torch.cat(
            [encoder.object_features(video[int(rng.integers(len(video)))]) for video in videos]
        )
    if not len(features):
        raise WorldloomError(
            f"SAM 2 found no object in {config.fitting_frames} training frames. "
            "Lower discovery.min_contrast or discovery.min_quality."
        )
    encoder.fit(features)
    return encoder.eval()
