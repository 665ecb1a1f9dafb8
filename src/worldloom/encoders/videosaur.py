"""VideoSAUR (Zadaianchuk et al., 2023): slots that reconstruct patch features.

With more slots than objects, the spare ones split objects between them and then swap.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn

from worldloom.data.store.episodes import Frames
from worldloom.encoders.base import SavedEncoder
from worldloom.encoders.config import HEADS, DuplicateConfig, VideoSaurConfig
from worldloom.encoders.features import PatchFeatures, PatchFeaturesConfig
from worldloom.encoders.slot_attention import (
    SWITCHED_OFF,
    SlotAttention,
    fourier_code,
    largest_share,
)
from worldloom.pipeline.params import Section
from worldloom.training.arguments import checked, floats, frame_size, rgb
from worldloom.training.batching import at_once
from worldloom.training.config import TransformerConfig
from worldloom.training.layers import Block, mlp
from worldloom.training.whole_batch import normal

# The share of a track's memory that each frame keeps.
MEMORY = 0.5

BLOCK_FRAMES = 32


def distinct_slots(
    config: DuplicateConfig, shares: Tensor, features: Tensor, centres: Tensor, established: Tensor
) -> Tensor:
    """(B, N): False for a slot whose patches look like, and lie near, those of a senior slot.

    `shares` is (B, N, P), `features` (B, P, C) and the patches' `centres` (P, 2). Slots that were
    `established` (B, N) in the last frame are senior to the rest; then the larger slot is.
    """
    areas = shares.sum(2)
    weights = shares / areas[..., None]
    appearance = (weights @ features).float()
    positions = (weights @ centres).float()
    energy = appearance.square().sum(2)
    # Unlike a cosine, this tells an object from a background slot that holds a sliver of it.
    alike = 2 * appearance @ appearance.mT > config.similarity * (
        energy[:, :, None] + energy[:, None]
    )
    near = (positions[:, :, None] - positions[:, None]).norm(dim=-1) < config.distance
    rank = areas + shares.shape[2] * established
    return ~torch.any(alike & near & (rank[:, :, None] < rank[:, None]), 2)


def _block(width: int) -> Block:
    return Block(TransformerConfig(layers=1, width=width, heads=HEADS, mlp_dim=4 * width))


def similarity_targets(affinity: Tensor, temperature: float) -> Tensor:
    """Where each patch goes: a softmax of its cosines (..., P), without the negative ones."""
    logits = (affinity / temperature).masked_fill(affinity < 0, SWITCHED_OFF)
    return logits.softmax(-1)  # a row with nothing left comes out uniform


def is_active(slots: Tensor) -> Tensor:
    """(..., N) for slots (..., N, D). A dropped duplicate is all zeros."""
    return slots.ne(0).any(-1)


class MixerDecoder(nn.Module):
    """Each patch picks a mixture of slots, so the MLP runs once a patch, not once a slot."""

    def __init__(self, config: VideoSaurConfig, patches: int, outputs: int) -> None:
        super().__init__()
        width = config.slot_dim
        self.positions = nn.Parameter(torch.randn(patches, width) * width**-0.5)
        self.blocks = nn.ModuleList(_block(config.slot_dim) for _ in range(config.mixer_blocks))
        self.slot_norm = nn.LayerNorm(width)
        self.patch_norm = nn.LayerNorm(width)
        self.query, self.key = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.render = mlp(width, *config.decoder_widths, outputs)

    def masks(self, slots: Tensor) -> Tensor:
        """Each patch's mixture (B, N, P) of slots (B, N, D)."""
        normed = self.slot_norm(slots)
        active = is_active(slots)
        patches = self.positions[None]
        for block in self.blocks:
            patches = block(patches.expand(len(slots), -1, -1), normed, active[:, None, None])
        logits = self.key(normed) @ self.query(self.patch_norm(patches)).mT * slots.shape[2] ** -0.5
        return logits.float().masked_fill(~active[..., None], SWITCHED_OFF).softmax(1)

    def forward(self, slots: Tensor) -> Tensor:
        """Slots (B, N, D) to (B, P, outputs)."""
        return self.render(self.masks(slots).mT @ slots + self.positions)


class VideoSaur(nn.Module):
    centres: Tensor
    project: nn.Module

    def __init__(self, config: VideoSaurConfig, grid: int, feature_dim: int) -> None:
        super().__init__()
        self.config, self.feature_dim = config, feature_dim
        width = config.slot_dim
        axis = (torch.arange(grid) + 0.5) / grid
        self.register_buffer("centres", torch.cartesian_prod(axis, axis))
        self.initial_mean = nn.Parameter(torch.zeros(width))
        self.initial_log_std = nn.Parameter(torch.full((width,), width**-0.5).log())
        self.attention = SlotAttention(width)
        self.transition = _block(config.slot_dim)
        self.decoder = MixerDecoder(config, grid**2, feature_dim + grid**2)
        if config.clustering_start:
            self._start_as_clustering()
        else:
            widths = feature_dim, 2 * feature_dim, width
            self.project = nn.Sequential(nn.LayerNorm(feature_dim), mlp(*widths))

    @torch.no_grad()
    def _start_as_clustering(self) -> None:
        """Begin as k-means on appearance and position, with a decoder that keeps slots in place."""
        width = self.config.slot_dim
        code = fourier_code(self.centres, torch.randn(2, width // 2))
        self.project = _PlacedFeatures(self.feature_dim, code)
        self.attention.start_as_clustering()
        self.decoder.positions.copy_(code)
        for layer in (self.decoder.query, self.decoder.key):
            nn.init.eye_(layer.weight)
        for block in (self.transition, *self.decoder.blocks):
            block.start_as_identity()

    def _attend(
        self, slots: Tensor, inputs: list[Tensor], established: Tensor, rounds: int
    ) -> Tensor:
        """One frame's slots. Duplicates are dropped before the last round."""
        features, keys, values = inputs
        active = torch.ones_like(established)
        for _ in range(rounds - 1):
            slots = self.attention(slots, keys, values, active)
        if self.config.drop_duplicates:
            with torch.no_grad():
                shares = self.attention.shares(slots, keys, active)
                active = distinct_slots(
                    self.config.drop_duplicates, shares, features, self.centres, established
                )
        return self.attention(slots, keys, values, active) * active[..., None]

    def forward(self, features: Tensor, noise: Tensor, previous: Tensor | None = None) -> Tensor:
        """Features (B, T, P, C) to slots (B, T, N, D).

        `previous` (B, N, D) continues a video. Other slots, and dropped ones, start from `noise`.
        """
        config = self.config
        fresh = self.initial_mean + self.initial_log_std.exp() * noise
        parts = features, *self.attention.keys_and_values(self.project(features))
        found = []
        for inputs in zip(*(part.unbind(1) for part in parts), strict=True):
            if previous is None:
                nobody = torch.zeros_like(is_active(fresh))
                previous = self._attend(fresh, list(inputs), nobody, config.first_iterations)
            else:
                established = is_active(previous)
                start = torch.where(established[..., None], self.transition(previous), fresh)
                previous = self._attend(start, list(inputs), established, config.iterations)
            found.append(previous)
        return torch.stack(found, 1)

    def slots_under(self, features: Tensor, shares: Tensor) -> Tensor:
        """Slots (T, N, D) of features (T, P, C), with given attention (T, N, P) that sums to 1."""
        _, values = self.attention.keys_and_values(self.project(features))
        start = self.initial_mean.expand(*shares.shape[:2], -1)
        return self.attention.updated(start, shares @ values)

    def loss(self, features: Tensor, affinity: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """For clips of features h (B, T, P, C), and their cosines to the next frame (B, T, P, P).

        L = mean (ĥ - h)² + similarity_weight · mean CE(P, P̂). The decoder gives ĥ and P̂, and P is
        `similarity_targets`. A clip's last frame has no next one, so it has no second term.
        """
        features = features.float()
        noise = normal(
            (len(features), self.config.num_slots, self.config.slot_dim), features.device
        )
        slots = self(features, noise)
        outputs = self.decoder(slots.flatten(0, 1)).float().unflatten(0, features.shape[:2])
        decoded, destinations = outputs.split([self.feature_dim, affinity.shape[-1]], -1)
        reconstruction = F.mse_loss(decoded, features)
        targets = similarity_targets(affinity[:, :-1].float(), self.config.temperature)
        similarity = -(targets * destinations[:, :-1].log_softmax(-1)).sum(-1).mean()
        loss = reconstruction + self.config.similarity_weight * similarity
        return loss, {"reconstruction": reconstruction, "similarity": similarity}


class _PlacedFeatures(nn.Module):
    """A projection that adds a position code, which centred features lack."""

    def __init__(self, feature_dim: int, code: Tensor) -> None:
        super().__init__()
        width = code.shape[1]
        self.linear = nn.Linear(feature_dim, width, bias=False)
        self.mlp = mlp(feature_dim, 2 * width, width)
        self.positions = nn.Parameter(code.clone())

    def forward(self, features: Tensor) -> Tensor:
        return self.linear(features) + self.mlp(features) + self.positions


def relink(slots: np.ndarray, min_cosine: float) -> np.ndarray:
    """Reorder each frame of slots (T, N, D) to match what each index held before.

    A slot with a cosine under `min_cosine` to every track takes an unused index where there is
    one, so a new object does not inherit the index of one that left. Empty slots are all zeros.
    """
    units = slots / np.maximum(np.linalg.norm(slots, axis=2, keepdims=True), 1e-12)
    tracks = np.zeros_like(slots[0])
    linked = np.empty_like(slots)
    for frame, unit in enumerate(units):
        sizes = np.linalg.norm(tracks, axis=1, keepdims=True)
        cosines = tracks @ unit.T / np.maximum(sizes, 1e-12)
        gains = np.where((sizes > 0) & unit.any(1), cosines - min_cosine, 0)
        order = linear_sum_assignment(gains, maximize=True)[1]
        linked[frame] = slots[frame, order]
        tracks = np.where(unit[order].any(1, keepdims=True), MEMORY * tracks + unit[order], tracks)
    return linked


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

    @checked(frames=rgb("T"))
    def encode(self, frames: Frames) -> Tensor:
        """Slots (T, N, D) for RGB frames (T, H, W, 3) uint8 of any size."""
        return self.encode_together([frames])[0]

    @torch.no_grad()
    @checked(slots=floats("T", "N", "config.model.slot_dim"), size=frame_size)
    def segment(self, slots: Tensor, size: tuple[int, int]) -> np.ndarray:
        """For slots (T, N, D), the slot (T, H, W) uint8 to which the decoder gives each pixel."""
        grid = self.config.features.backbone.grid
        blocks = slots.split(BLOCK_FRAMES)
        masks = (self.videosaur.decoder.masks(block).unflatten(2, (grid, grid)) for block in blocks)
        return np.concatenate([largest_share(block, size) for block in masks])
