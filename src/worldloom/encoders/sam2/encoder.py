"""An object encoder that needs no training: SAM 2's objects, tracked and described."""

import hashlib
from functools import cached_property, lru_cache

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor

from worldloom.data.store.episodes import Frames
from worldloom.encoders.base import Fitting, SavedEncoder
from worldloom.encoders.features import Dinov2
from worldloom.encoders.geometry import PRESENCE, mask_geometry, outline_labels
from worldloom.encoders.sam2.config import Sam2ObjectsConfig, Sam2Settings
from worldloom.encoders.sam2.discovery import Region
from worldloom.encoders.sam2.tracking import track_objects
from worldloom.evaluation.fdce.masks import resized_masks
from worldloom.evaluation.fdce.sam2 import Embedding, Sam2
from worldloom.evaluation.fdce.sam2_config import Prompt
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.arguments import checked, floats, frame_size, rgb
from worldloom.training.hardware import Hardware
from worldloom.training.pixels import patch_means

KEPT_EMBEDDINGS = 128
STABILITY_MARGIN = 1.0  # logits
SPECK = 0.1  # a piece smaller than this share of a mask's largest is dropped

TRACKING_SIDE = 256  # the longer side at which masks are kept, at most
# Added to each axis's variance, as a share of the largest, so that scaling does not blow up noise.
VARIANCE_FLOOR = 0.01


def _region(logits: np.ndarray, expected_iou: float, size: tuple[int, ...]) -> Region:
    """Its quality is lowered by how far the outline moves with the threshold on the logits."""
    sure = int(np.count_nonzero(logits > STABILITY_MARGIN))
    possible = int(np.count_nonzero(logits > -STABILITY_MARGIN))
    mask = cv2.resize(logits, size[::-1], interpolation=cv2.INTER_LINEAR) > 0
    count, pieces = cv2.connectedComponents(mask.view(np.uint8))
    if count > 2:
        areas = np.bincount(pieces[mask])
        mask = (areas >= SPECK * areas.max())[pieces]
    return Region(mask, expected_iou * sure / max(possible, 1))


class Sam2Video:
    """A `VideoSegmenter` whose prompts and masks are at `size`, whatever the frames' own is."""

    def __init__(self, sam: Sam2, frames: Frames, size: tuple[int, ...]) -> None:
        self.sam = sam
        self.size = size

        @lru_cache(KEPT_EMBEDDINGS)
        def embedding(time: int) -> Embedding:
            return Embedding(sam.embed(frames[time]).maps, size)

        self._embedding = embedding

    def regions(self, time: int, prompts: list[Prompt]) -> list[list[Region]]:
        logits, ious = self.sam.decode(self._embedding(time), prompts)
        answers = [
            [_region(*option, self.size) for option in zip(masks, scores, strict=True)]
            for masks, scores in zip(logits.cpu().numpy(), ious.tolist(), strict=True)
        ]
        return [[region for region in regions if region.area] for regions in answers]

    def distinctness(self, time: int) -> np.ndarray:
        features = self._embedding(time).maps[-1][0].float().cpu().numpy()
        distances = np.square(features - np.median(features, (1, 2), keepdims=True)).sum(0)
        # The outermost cells stand out in any image, because of the padding beside them.
        distances = np.pad(distances[1:-1, 1:-1], 1, "edge")
        return cv2.resize(cv2.GaussianBlur(distances, (0, 0), 0.7), self.size[::-1]) ** 2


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
    @checked(frames=rgb("T"))
    def encode(self, frames: Frames) -> Tensor:
        """Slots (T, num_slots, GEOMETRY + appearance_axes) for RGB frames (T, H, W, 3) uint8."""
        labels = self._tracked(frames)
        geometry = torch.from_numpy(mask_geometry(labels, self.config.num_slots)).to(self.basis)
        pooled = torch.stack([self._pooled(frames[time], own) for time, own in enumerate(labels)])
        with torch.autocast(pooled.device.type, enabled=False):
            appearance = (pooled - self.centre) @ self.basis
        return torch.cat([geometry, appearance * geometry[..., PRESENCE, None]], -1)

    @checked(frames=rgb("T"))
    def labels(self, frames: Frames) -> np.ndarray:
        """Each pixel's slot (T, H, W) uint8, by SAM's masks. It costs as much as `encode`."""
        tracked = self._tracked(frames)
        background = self.config.num_slots - 1
        labels = np.full(frames.shape[:3], background, np.uint8)
        for slot in np.setdiff1d(tracked, background):
            labels[resized_masks(tracked == slot, labels.shape[1:])] = slot
        return labels

    @torch.no_grad()
    @checked(slots=floats("T", "N", "D"), size=frame_size)
    def segment(self, slots: Tensor, size: tuple[int, ...]) -> np.ndarray:
        """Each pixel's slot (T, *size) uint8, by the outlines that slots (T, N, D) describe."""
        return outline_labels(slots.cpu().numpy(), size)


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
