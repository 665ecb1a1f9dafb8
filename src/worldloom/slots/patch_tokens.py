"""DINO-WM's encoder: frozen DINOv2 patches, which take the place of slots."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor

from worldloom.pipeline.params import Section
from worldloom.slots.dinov2 import BackboneConfig
from worldloom.slots.features import PatchFeatures, PatchFeaturesConfig, sample_features
from worldloom.store.checkpoints import SavedModel
from worldloom.store.episodes import Frames, require_frames
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware

BLOCK_FRAMES = 64


class PatchTokensConfig(Section):
    backbone: BackboneConfig
    axes: PositiveInt | None


class SavedPatchTokensConfig(PatchTokensConfig):
    backbone_width: PositiveInt


class PatchTokens(SavedModel):
    """With `axes`, each patch less its position's mean is projected on that many principal axes."""

    model_name = "patch_tokens"
    config_type = SavedPatchTokensConfig
    by_place = True  # a token's index is its place, so tokens are never matched

    def __init__(self, config: SavedPatchTokensConfig) -> None:
        super().__init__()
        self.config: SavedPatchTokensConfig = config
        self.features = PatchFeatures(
            PatchFeaturesConfig(
                backbone=config.backbone, backbone_width=config.backbone_width, coherent_axes=None
            )
        )
        self.centre = torch.nn.Buffer(torch.zeros(config.backbone.grid**2, config.backbone_width))
        self.basis = torch.nn.Buffer(
            torch.eye(config.backbone_width, config.axes or config.backbone_width)
        )

    def fit(self, features: Tensor) -> None:
        """Fit to the backbone's features (n, P, C) of sample frames."""
        self.centre.copy_(features.mean(0))
        rows = (features - self.centre).flatten(0, 1).double()
        self.basis.copy_(
            torch.linalg.eigh(rows.T @ rows).eigenvectors.flip(1)[:, : self.config.axes]
        )

    @torch.no_grad()
    def encode(self, frames: Frames) -> Tensor:
        """Tokens (T, P, D) for RGB frames (T, H, W, 3) uint8 of any size."""
        require_frames(frames)
        blocks = []
        for start in range(0, len(frames), BLOCK_FRAMES):
            features = self.features(
                torch.from_numpy(np.array(frames[start : start + BLOCK_FRAMES]))
            )[0]
            with torch.autocast(features.device.type, enabled=False):
                blocks.append(
                    (features - self.centre) @ self.basis if self.config.axes else features
                )
        return torch.cat(blocks)

    def encode_together(self, videos: Sequence[Frames]) -> Tensor:
        if isinstance(videos, np.ndarray):  # a planner's few frames of each of many episodes
            return self.encode(np.concatenate(videos)).unflatten(0, videos.shape[:2])
        return torch.stack([self.encode(video) for video in videos])


def fit_patch_tokens(
    episodes: SequenceStore, config: PatchTokensConfig, hardware: Hardware, seed: int
) -> PatchTokens:
    features = sample_features(
        episodes, config.backbone, config.axes, hardware, np.random.default_rng(seed)
    )
    encoder = PatchTokens(
        SavedPatchTokensConfig(**config.model_dump(), backbone_width=features.shape[2])
    )
    if config.axes:
        encoder.fit(features)
    return encoder.eval()
