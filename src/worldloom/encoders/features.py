"""The frozen DINOv2 patch features that a slot encoder reads, and their cache."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from worldloom.data.store.checkpoints import SavedModel
from worldloom.data.store.folders import staged
from worldloom.data.store.parts import write_in_parts
from worldloom.data.store.sequences import SequenceStore, SequenceWriter
from worldloom.encoders.config import BackboneConfig, FeatureConfig
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section
from worldloom.pipeline.progress import Bar
from worldloom.training.batching import at_once
from worldloom.training.hardware import Hardware
from worldloom.training.kernels import keep_freed_memory, linear, median
from worldloom.training.pixels import imagenet_pixels
from worldloom.training.pretrained import load_pretrained

FITTING_FRAMES = 384
FRAMES_AT_ONCE = 32
VALIDATION_CLIPS_PER_TRAINING_CLIP = 1 / 12
# Added to each variance, as a share of their mean, so that whitening does not blow up noise.
WHITENING_FLOOR = 0.3


class _FastLinear(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, inputs: Tensor) -> Tensor:
        return linear(self.layer, inputs)


class Dinov2(nn.Module):
    """The first `blocks` blocks of DINOv2, with or without registers, and its final norm."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
        keep_freed_memory()
        self.config = config
        self.model = load_pretrained("AutoModel", config.model).requires_grad_(False)
        if not self.model.config.model_type.startswith("dinov2"):
            raise WorldloomError(f"{config.model}: is a {self.model.config.model_type}, not DINOv2")
        if config.blocks > len(self.model.encoder.layer):
            raise WorldloomError(
                f"{config.model}: has {len(self.model.encoder.layer)} blocks, not {config.blocks}"
            )
        del self.model.encoder.layer[config.blocks :]
        for name, layer in list(self.model.encoder.named_modules()):
            if isinstance(layer, nn.Linear):
                self.model.encoder.set_submodule(name, _FastLinear(layer))
        self.width: int = self.model.config.hidden_size

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Frames (T, H, W, 3) uint8 to features and the last block's keys, each (T, P, width)."""
        tokens = self.model.embeddings(imagenet_pixels(frames, self.config.image_size))
        blocks = self.model.encoder.layer
        keys: list[Tensor] = []
        with blocks[-1].attention.k_proj.register_forward_hook(lambda *call: keys.append(call[2])):
            for block in blocks:
                tokens = block(tokens)
        patches = self.config.grid**2  # the class and register tokens come first
        return self.model.layernorm(tokens[:, -patches:]).float(), keys[0][:, -patches:]


class PatchFeaturesConfig(Section):
    backbone: BackboneConfig
    backbone_width: PositiveInt
    coherent_axes: PositiveInt | None

    @property
    def dim(self) -> int:
        return self.coherent_axes or self.backbone_width


def coherent_basis(features: Tensor, count: int) -> Tensor:
    """The `count` directions (C, count) in which neighbouring patches agree most.

    These are the maximum autocorrelation factors of centred features (n, rows, columns, C). In
    DINOv2's early blocks most variance is edges, which differ across one object; what is left after
    this projection is colour and surface, which do not. The result has a mean variance of 1.
    """
    rows = features.flatten(0, 2)
    variances, axes = torch.linalg.eigh((rows.T @ rows).double() / len(rows))
    whiten = (axes / (variances + WHITENING_FLOOR * variances.mean() + 1e-12).sqrt()).float()
    below = features[:, 1:].flatten(0, 2).T @ features[:, :-1].flatten(0, 2)
    beside = features[:, :, 1:].flatten(0, 2).T @ features[:, :, :-1].flatten(0, 2)
    agreement = whiten.T @ (below + beside) @ whiten
    basis = whiten @ torch.linalg.eigh(agreement + agreement.T).eigenvectors[:, -count:].flip(1)
    return basis / (rows @ basis).square().mean().sqrt().clamp(min=1e-6)


class PatchFeatures(SavedModel):
    """DINOv2, then optionally centring and a projection that were fitted without labels."""

    model_name = "patch_features"
    config_type = PatchFeaturesConfig
    centre: Tensor
    basis: Tensor

    def __init__(self, config: PatchFeaturesConfig) -> None:
        super().__init__()
        self.config: PatchFeaturesConfig = config
        self.register_buffer("centre", torch.zeros(config.backbone.grid**2, config.backbone_width))
        self.register_buffer("basis", torch.eye(config.backbone_width, config.dim))

    @cached_property
    def backbone(self) -> Dinov2:
        """Loaded on first use, and kept out of the checkpoint."""
        return Dinov2(self.config.backbone)

    def _centred(self, features: Tensor) -> Tensor:
        """Less each position's usual value, then less what the whole frame has in common."""
        features = features - self.centre
        return features - median(features)

    def fit(self, features: Tensor) -> None:
        """Fit to the backbone's features (n, P, C) of sample frames."""
        self.centre = features.median(0).values
        grid = self.config.backbone.grid
        self.basis = coherent_basis(
            self._centred(features).unflatten(1, (grid, grid)), self.config.dim
        )

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Frames (T, H, W, 3) uint8 to features (T, P, dim) and attention keys (T, P, C)."""
        features, keys = self.backbone.to(self.basis.device)(frames.to(self.basis.device))
        if self.config.coherent_axes:
            with torch.autocast(features.device.type, enabled=False):
                features = self._centred(features) @ self.basis
        return features, keys


def next_frame_affinity(vectors: Tensor) -> Tensor:
    """Cosines (T, P, P) from each patch to each patch of the next frame. The last frame's are 0."""
    unit = F.normalize(vectors.float(), dim=-1)
    return F.pad(unit[:-1] @ unit[1:].mT, (0, 0, 0, 0, 0, 1))


@torch.no_grad()
def sample_features(
    episodes: SequenceStore,
    config: BackboneConfig,
    axes: int | None,
    hardware: Hardware,
    rng: np.random.Generator,
) -> Tensor:
    """The backbone's features (n, P, C) of random training frames, enough to fit `axes` to."""
    backbone = Dinov2(config)
    device = hardware.torch_device()
    if (axes or 0) > backbone.width:
        raise WorldloomError(f"{axes} axes are more than the {backbone.width} of {config.model}")
    names = np.resize(rng.permutation(episodes.names("train")), FITTING_FRAMES if axes else 1)
    videos = (episodes.sequence(name, "frames") for name in names)
    frames = torch.from_numpy(np.stack([video[rng.integers(len(video))] for video in videos]))
    with hardware.autocast():
        return torch.cat(
            [backbone.to(device)(block.to(device))[0].cpu() for block in frames.split(32)]
        )


def _fitted_features(
    episodes: SequenceStore, config: FeatureConfig, hardware: Hardware, rng: np.random.Generator
) -> PatchFeatures:
    sample = sample_features(episodes, config.backbone, config.coherent_axes, hardware, rng)
    model = PatchFeatures(
        PatchFeaturesConfig(
            backbone=config.backbone,
            backbone_width=sample.shape[2],
            coherent_axes=config.coherent_axes,
        )
    )
    if config.coherent_axes:
        model.fit(sample)
    return model.to(hardware.torch_device())


def cache_features(
    episodes: SequenceStore, out: Path, config: FeatureConfig, hardware: Hardware, seed: int
) -> None:
    """Write the fitted `model`, and `clips`: from train and validation videos in turn."""
    rng = np.random.default_rng(seed)
    model = _fitted_features(episodes, config, hardware, rng)
    held_out = int(np.ceil(config.videos * VALIDATION_CLIPS_PER_TRAINING_CLIP))
    chosen = [
        (str(name), split)
        for split, count in (("train", config.videos), ("validation", held_out))
        for name in np.resize(rng.permutation(episodes.names(split)), count)
    ]
    span = (config.frames - 1) * config.frameskip + 1
    clips = [
        (
            number,
            name,
            split,
            rng.integers(max(1, len(episodes.sequence(name, "frames")) - span + 1)),
            config.flip and rng.random() < 0.5,
        )
        for number, (name, split) in enumerate(chosen)
    ]

    def read(name: str, start: int, flip: bool) -> Tensor:
        video = episodes.sequence(name, "frames")
        frames = torch.from_numpy(video[start : start + span : config.frameskip])
        return frames.flip(2) if flip else frames

    def write(writer: SequenceWriter, some: Sequence[tuple], bar: Bar) -> None:
        count = max(1, at_once(FRAMES_AT_ONCE, hardware.torch_device()) // config.frames)
        for group in (some[at : at + count] for at in range(0, len(some), count)):
            frames = [read(name, start, flip) for _, name, _, start, flip in group]
            with torch.no_grad(), hardware.autocast():
                found = [part.split(list(map(len, frames))) for part in model(torch.cat(frames))]
            for (number, name, split, *_), features, keys in zip(group, *found, strict=True):
                affinity = next_frame_affinity(keys if config.affinity == "keys" else features)
                writer.add(
                    {"name": f"{number}/{name}", "split": split},
                    features=features.half().cpu().numpy(),
                    affinity=affinity.half().cpu().numpy(),
                )
                bar.update()

    with staged(out) as folder:
        model.save(folder / "model")
        write_in_parts(folder / "clips", "features", clips, write, "DINOv2 features")
