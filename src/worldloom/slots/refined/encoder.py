"""VideoSAUR's slots under masks at pixel resolution: geometry, then appearance."""

from collections.abc import Iterator

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from worldloom.slots.encoder import SavedEncoder
from worldloom.slots.geometry import GEOMETRY, mask_geometry, outline_labels
from worldloom.slots.refined.appearance import PROFILE, SteadyAxes, colour_profiles
from worldloom.slots.refined.config import GeometryConfig
from worldloom.slots.refined.mask_network import MAX_OBJECTS, MaskNetwork, instances
from worldloom.slots.refined.slot_assignment import assign_slots
from worldloom.slots.videosaur.encoder import BLOCK_FRAMES, SlotEncoder, SlotEncoderConfig
from worldloom.store.episodes import Frames, require_frames


class RefinedSlotsConfig(SlotEncoderConfig):
    geometry: GeometryConfig


def squeezed(frames: np.ndarray, side: int) -> np.ndarray:
    if frames.shape[1:3] == (side, side):
        return frames
    return np.stack([cv2.resize(f, (side, side), interpolation=cv2.INTER_AREA) for f in frames])


class RefinedSlots(SavedEncoder):
    model_name = "refined_videosaur"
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
        require_frames(frames)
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

    def encode(self, frames: Frames) -> Tensor:
        """Slots (T, N, D) for RGB frames (T, H, W, 3) uint8 of any size."""
        slots = torch.from_numpy(self.tracked(frames)).to(self.axes.basis)
        appearance = self.axes(slots[..., GEOMETRY:]) * slots[..., :1]
        return torch.cat([slots[..., :GEOMETRY], appearance], -1)

    @torch.no_grad()
    def labels(self, frames: Frames) -> np.ndarray:
        """Each pixel's slot (T, H, W) uint8, by the mask network."""
        labels, detections = map(np.concatenate, zip(*self._detections(frames), strict=True))
        slots = self._owners(detections)[np.arange(len(labels))[:, None, None], labels]
        size = frames.shape[2], frames.shape[1]
        return np.stack([cv2.resize(s, size, interpolation=cv2.INTER_NEAREST_EXACT) for s in slots])

    def segment(self, slots: Tensor | np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """For slots (T, N, D), each pixel's slot (T, H, W) uint8 by their outlines."""
        return outline_labels(torch.as_tensor(slots).cpu().numpy(), size)
