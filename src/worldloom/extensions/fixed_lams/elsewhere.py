"""LAMs that were trained elsewhere: a checkpoint, ours or imported, and a user's class."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from worldloom.cdlam.lam import BaseLam
from worldloom.data.sources.timelines import rates_differ
from worldloom.data.store.checkpoints import load_one_of
from worldloom.data.store.sequences import LazySequence
from worldloom.extensions.fixed_lams.base import FixedLam, Frames
from worldloom.extensions.fixed_lams.config import CheckpointConfig, OwnLamConfig
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.plugins import OwnClass, shape_of
from worldloom.pipeline.systems import every_model
from worldloom.training.hardware import Hardware, kept, no_autocast

PROTOCOL = (
    "A LAM is made as Name(**options). Its encode(frames) takes frames (T, H, W, 3) uint8 to the "
    "latent actions between them, (T - 1, Z)."
)


class StoredLam(FixedLam):
    """It brings frames to its own size, which need not be the world model's."""

    def __init__(self, config: CheckpointConfig, hardware: Hardware) -> None:
        self.hardware, self.init = hardware, config.init
        self.lam: BaseLam = load_one_of(config.init.folder, *every_model("cdlam.pretrain.lam"))
        self.lam.to(hardware.torch_device())

    def latents(self, record: Mapping[str, Any], frames: LazySequence) -> np.ndarray:
        if rates_differ(fps := record.get("fps"), self.lam.config.fps):
            misfit = self.init.misfit(
                f"the frame rate of {record['name']}", fps, self.lam.config.fps
            )
            raise WorldloomError(f"{misfit}. Thin faster videos with cdlam.decode.max_fps.")
        return super().latents(record, frames)

    def encode(self, frames: Frames) -> np.ndarray:
        with self.hardware.autocast():
            return kept(self.lam.encode(frames))

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        with self.hardware.autocast():
            return kept(self.lam.between(*map(self.lam.config.pixels, (first, second))))


def check_checkpoint(config: CheckpointConfig, size: tuple[int, int]) -> None:
    models = (model.model_name for model in every_model("cdlam.pretrain.lam"))
    if (model := config.init.stored.model) not in models:
        raise ValueError(f"{config.init.path}: holds a {model}, and not a LAM")


class OwnLam(FixedLam):
    def __init__(self, config: OwnLamConfig, hardware: Hardware | None = None) -> None:
        self.own = OwnClass.named(config.system, PROTOCOL)
        self.own.require_method("encode", "frames")
        self.model = self.own.make({}, config.model_extra or {})
        if isinstance(self.model, torch.nn.Module):
            self.model.eval()
        self.width = 0

    @torch.no_grad()
    def encode(self, frames: Frames) -> np.ndarray:
        with no_autocast(), self.own.trying("encode(frames)"):
            found = self.model.encode(np.array(frames))
            latents = np.array(
                kept(found) if isinstance(found, torch.Tensor) else found, np.float32
            )
        self.width = self.width or (latents.shape[-1] if latents.ndim else 0)
        if latents.shape != (len(frames) - 1, self.width) or not self.width:
            raise self.own.refusal(f"gives {shape_of(latents)} for {len(frames)} frames")
        if not np.isfinite(latents).all():
            raise self.own.refusal("gives a latent that is NaN or infinite")
        return latents


def check_own_lam(config: OwnLamConfig, size: tuple[int, int]) -> None:
    OwnLam(config).encode(
        np.random.default_rng(0).integers(256, size=(5, *size, 3), dtype=np.uint8)
    )
