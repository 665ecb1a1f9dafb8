"""SAM 2's masks for prompts on one frame."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from worldloom.nn.pretrained import imagenet_pixels, load_pretrained
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section
from worldloom.training.hardware import Hardware

# SAM's labels for a prompt's points.
PADDING = -1
INSIDE = 1
TOP_LEFT = 2
BOTTOM_RIGHT = 3


class Sam2Config(Section):
    model: str = "facebook/sam2.1-hiera-tiny"
    image_size: int = Field(default=512, ge=128, le=1024, multiple_of=64)


class Prompt(Section):
    """One object: a `box` (x0, y0, x1, y1) around it, `points` (x, y) on it, or both. In pixels."""

    box: tuple[float, float, float, float] | None = None
    points: tuple[tuple[float, float], ...] = ()

    def labelled(self) -> list[tuple[float, float, int]]:
        corners = [(*self.box[:2], TOP_LEFT), (*self.box[2:], BOTTOM_RIGHT)] if self.box else []
        return corners + [(x, y, INSIDE) for x, y in self.points]

    def scaled(self, x_scale: float, y_scale: float) -> "Prompt":
        return Prompt(
            box=np.multiply(self.box, [x_scale, y_scale] * 2).tolist() if self.box else None,
            points=tuple((x * x_scale, y * y_scale) for x, y in self.points),
        )


class Embedding(NamedTuple):
    maps: list[Tensor]  # each (1, C, size / k, size / k), for k = 4, 8 and 16
    frame_size: tuple[int, ...]  # height and width, in the pixels that prompts are in


class Sam2:
    def __init__(self, config: Sam2Config, hardware: Hardware) -> None:
        self.size, self.hardware = config.image_size, hardware
        settings = load_pretrained("AutoConfig", config.model)
        if not settings.model_type.startswith("sam2"):
            raise WorldloomError(f"{config.model}: is a {settings.model_type}, not SAM 2")
        settings.prompt_encoder_config.image_size = self.size
        settings.vision_config.backbone_feature_sizes = [[self.size // k] * 2 for k in (4, 8, 16)]
        self.model = load_pretrained("Sam2Model", config.model, config=settings)
        self.model.to(hardware.torch_device())

    @torch.inference_mode()
    def embed(self, frame: np.ndarray) -> Embedding:
        """The costly half, which all prompts on a frame share. In the caller's precision."""
        pixels = torch.tensor(np.array(frame)[None], device=self.model.device)
        maps = self.model.get_image_embeddings(imagenet_pixels(pixels, self.size))
        return Embedding(maps, frame.shape[:2])

    @torch.inference_mode()
    def decode(self, embedding: Embedding, prompts: list[Prompt]) -> tuple[Tensor, Tensor]:
        """Three masks' logits for each prompt (n, 3, size / 4, size / 4), and their IoUs (n, 3)."""
        device = self.model.device
        rows = [torch.tensor(prompt.labelled(), device=device).float() for prompt in prompts]
        table = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=PADDING)[None]
        scale = self.size / torch.tensor(embedding.frame_size[::-1], device=device)
        found = self.model(
            image_embeddings=embedding.maps,
            input_points=table[..., :2] * scale,
            input_labels=table[..., 2].int(),
        )
        return found.pred_masks[0].float(), found.iou_scores[0].float()

    def propose(
        self, frame: np.ndarray, prompts: list[Prompt], size: tuple[int, ...]
    ) -> tuple[np.ndarray, np.ndarray]:
        """Three masks for each prompt, (3 n, *size) bool, and the IoU that SAM expects of each."""
        with self.hardware.autocast():
            logits, quality = self.decode(self.embed(frame), prompts)
        masks = F.interpolate(logits, size, mode="bilinear") > 0
        return masks.flatten(0, 1).cpu().numpy(), quality.flatten().cpu().numpy()
