"""SAM 2's masks for prompts on one frame."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from worldloom.evaluation.fdce.sam2_config import PADDING, Prompt, Sam2Config
from worldloom.pipeline.errors import WorldloomError
from worldloom.training.hardware import Hardware
from worldloom.training.pixels import imagenet_pixels
from worldloom.training.pretrained import load_pretrained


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
