"""A trained encoder from pixels to object slots."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from worldloom.nn.batching import at_once
from worldloom.pipeline.params import Section
from worldloom.slots.encoder import SavedEncoder
from worldloom.slots.features import PatchFeatures, PatchFeaturesConfig
from worldloom.slots.slot_attention import largest_share
from worldloom.slots.videosaur.config import VideoSaurConfig
from worldloom.slots.videosaur.model import VideoSaur
from worldloom.slots.videosaur.relinking import relink
from worldloom.store.episodes import Frames, require_frames

BLOCK_FRAMES = 32


class SlotEncoderConfig(Section):
    features: PatchFeaturesConfig
    model: VideoSaurConfig


class SlotEncoder(SavedEncoder):
    """DINOv2, then VideoSAUR. DINOv2's weights are not in the checkpoint; they load by name."""

    model_name = "videosaur"
    config_type = SlotEncoderConfig
    noise: Tensor

    def __init__(self, config: SlotEncoderConfig) -> None:
        super().__init__()
        self.config: SlotEncoderConfig = config
        self.features = PatchFeatures(config.features)
        self.videosaur = VideoSaur(config.model, config.features.backbone.grid, config.features.dim)
        # Every video starts from this one sample, so its slots do not depend on its neighbours.
        self.register_buffer("noise", torch.randn(config.model.num_slots, config.model.slot_dim))

    @torch.no_grad()
    def encode_together(self, videos: Sequence[Frames]) -> Tensor:
        """Slots (B, T, N, D) for videos of one length, in one recurrent pass over each."""
        blocks: list[Tensor] = []
        for start in range(0, len(videos[0]), BLOCK_FRAMES):
            pixels = np.concatenate([video[start : start + BLOCK_FRAMES] for video in videos])
            parts = torch.from_numpy(pixels).split(at_once(BLOCK_FRAMES, self.noise.device))
            features = torch.cat([self.features(part)[0] for part in parts])
            features = features.unflatten(0, (len(videos), -1))
            previous = blocks[-1][:, -1] if blocks else None
            blocks.append(
                self.videosaur(features, self.noise.expand(len(videos), -1, -1), previous)
            )
        slots = torch.cat(blocks, 1)
        min_cosine = self.config.model.relink_cosine
        if min_cosine is None:
            return slots
        return slots.new_tensor(
            np.stack([relink(video, min_cosine) for video in slots.cpu().numpy()])
        )

    def encode(self, frames: Frames) -> Tensor:
        """Slots (T, N, D) for RGB frames (T, H, W, 3) uint8 of any size."""
        require_frames(frames)
        return self.encode_together([frames])[0]

    @torch.no_grad()
    def segment(self, slots: Tensor | np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """For slots (T, N, D), the slot (T, H, W) uint8 to which the decoder gives each pixel."""
        grid = self.config.features.backbone.grid

        blocks = torch.as_tensor(slots).to(self.noise).split(BLOCK_FRAMES)
        masks = (self.videosaur.decoder.masks(block).unflatten(2, (grid, grid)) for block in blocks)
        return np.concatenate([largest_share(block, size) for block in masks])
