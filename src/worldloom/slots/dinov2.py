"""Frozen DINOv2 patch features."""

from typing import Any

from torch import Tensor, nn

from worldloom.nn.kernels import attention, keep_freed_memory, linear
from worldloom.nn.pixels import imagenet_pixels
from worldloom.nn.pretrained import load_pretrained
from worldloom.pipeline.errors import WorldloomError
from worldloom.slots.feature_config import BackboneConfig


def _through(block: Any, tokens: Tensor) -> tuple[Tensor, Tensor]:
    """The output and keys of one of transformers' blocks, by our faster kernels."""
    own = block.attention
    normed = block.norm1(tokens)
    parts = [linear(layer, normed) for layer in (own.q_proj, own.k_proj, own.v_proj)]
    query, key, value = (part.unflatten(2, (-1, own.head_dim)).transpose(1, 2) for part in parts)
    mixed = attention(query, key, value, None, 0).transpose(1, 2).flatten(2)
    tokens = tokens.addcmul(linear(own.o_proj, mixed), block.layer_scale1.lambda1)
    normed = block.norm2(tokens)
    mlp = block.mlp
    if not hasattr(mlp, "fc1"):  # the giant model's SwiGLU
        change = mlp(normed)
    else:
        change = linear(mlp.fc2, linear(mlp.fc1, normed, gelu=True))
    return tokens.addcmul_(change, block.layer_scale2.lambda1), parts[1]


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
        self.width: int = self.model.config.hidden_size

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Frames (T, H, W, 3) uint8 to features and the last block's keys, each (T, P, width)."""
        tokens = self.model.embeddings(imagenet_pixels(frames, self.config.image_size))
        for block in self.model.encoder.layer:
            tokens, keys = _through(block, tokens)
        patches = self.config.grid**2  # the class and register tokens come first
        return self.model.layernorm(tokens[:, -patches:]).float(), keys[:, -patches:]
