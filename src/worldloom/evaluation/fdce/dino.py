"""What DINOv2 knows of the objects in one frame: which patches belong together, and stand out."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from worldloom.pipeline.errors import WorldloomError
from worldloom.training.hardware import Hardware
from worldloom.training.pixels import imagenet_pixels
from worldloom.training.pretrained import load_pretrained

TEMPERATURE = 0.08  # of the softmax over two patches' cosine


@dataclass(frozen=True)
class Patches:
    """Of a grid of n patches: `affinity` (n, n), whose rows sum to 1, and the class token's
    `attention` (rows, columns)."""

    affinity: np.ndarray
    attention: np.ndarray

    def spread(self, values: np.ndarray) -> np.ndarray:
        """A map (h, w) as (rows, columns), with each patch's value averaged over those like it."""
        grid = self.attention.shape
        means = cv2.resize(values, grid[::-1], interpolation=cv2.INTER_AREA)
        return (self.affinity @ means.ravel()).reshape(grid)


class Dino:
    """Frames keep their shape, and are cut into about `patches` patches."""

    def __init__(self, name: str, patches: int, hardware: Hardware) -> None:
        self.patches, self.hardware = patches, hardware
        settings = load_pretrained("AutoConfig", name)
        if not settings.model_type.startswith("dinov2"):
            raise WorldloomError(f"{name}: is a {settings.model_type}, not DINOv2")
        # Only the eager form of attention returns its weights.
        self.model = load_pretrained("AutoModel", name, attn_implementation="eager")
        self.model.to(hardware.torch_device())

    @torch.inference_mode()
    def __call__(self, frame: np.ndarray) -> Patches:
        height, width = frame.shape[:2]
        rows = max(1, round(math.sqrt(self.patches * height / width)))
        columns = max(1, round(self.patches / rows))
        side = self.model.config.patch_size
        pixels = torch.tensor(np.array(frame)[None], device=self.model.device)
        with self.hardware.autocast():
            found = self.model(
                imagenet_pixels(pixels, (rows * side, columns * side)), output_attentions=True
            )
        last = np.s_[-rows * columns :]  # after the class token and any registers
        features = torch.nn.functional.normalize(found.last_hidden_state[0, last].float(), dim=1)
        affinity = (features @ features.T / TEMPERATURE).softmax(1)
        attention = found.attentions[-1][0, :, 0, last].float().mean(0)
        return Patches(affinity.cpu().numpy(), attention.reshape(rows, columns).cpu().numpy())
