"""Two untrained controls: optical flow, and the change in DINOv2's features."""

import numpy as np
import torch

from worldloom.encoders.config import BackboneConfig
from worldloom.encoders.features import Dinov2
from worldloom.evaluation.fdce.motion import flow_summary
from worldloom.extensions.fixed_lams.base import Control
from worldloom.extensions.fixed_lams.config import FeaturesConfig, FlowConfig
from worldloom.training.hardware import Hardware, kept
from worldloom.training.pixels import patch_means
from worldloom.training.pretrained import load_pretrained

REGIONS = 2  # a side, over which patches are averaged


class Flow(Control):
    def __init__(self, config: FlowConfig, hardware: Hardware) -> None:
        super().__init__(config)

    def changes(self, frames: np.ndarray) -> np.ndarray:
        return flow_summary(frames)


class Features(Control):
    def __init__(self, config: FeaturesConfig, hardware: Hardware) -> None:
        super().__init__(config)
        self.hardware = hardware
        blocks = getattr(load_pretrained("AutoConfig", config.model), "num_hidden_layers", 1)
        backbone = BackboneConfig(model=config.model, image_size=config.image_size, blocks=blocks)
        self.dino = Dinov2(backbone).to(hardware.torch_device())

    @torch.inference_mode()
    def _features(self, frames: np.ndarray) -> np.ndarray:
        with self.hardware.autocast():
            patches = self.dino(torch.tensor(frames, device=self.hardware.torch_device()))[0]
        maps = patches.mT.unflatten(2, (self.dino.config.grid, -1))
        return kept(patch_means(maps, REGIONS).flatten(1))

    def changes(self, frames: np.ndarray) -> np.ndarray:
        return np.diff(self._features(frames), axis=0)

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (self._features(second) - self._features(first)) @ self.axes
