"""Frozen DINOv2 patch features."""

from pydantic import Field, PositiveInt
from torch import Tensor, nn

from worldloom.errors import WorldloomError
from worldloom.params import Section
from worldloom.perception.pretrained import imagenet_pixels, load_pretrained

PATCH = 14


class BackboneConfig(Section):
    model: str
    image_size: int = Field(gt=0, multiple_of=PATCH)
    blocks: PositiveInt

    @property
    def grid(self) -> int:
        return self.image_size // PATCH


class Dinov2(nn.Module):
    """The first `blocks` blocks of DINOv2, with or without registers, and its final norm."""

    def __init__(self, config: BackboneConfig) -> None:
        super().__init__()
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
        keys: list[Tensor] = []
        projection = self.model.encoder.layer[-1].attention.k_proj
        with projection.register_forward_hook(lambda _module, _inputs, out: keys.append(out)):
            features = self.model(imagenet_pixels(frames, self.config.image_size)).last_hidden_state
        patches = self.config.grid**2  # the class and register tokens come first
        return features[:, -patches:].float(), keys[0][:, -patches:].float()
