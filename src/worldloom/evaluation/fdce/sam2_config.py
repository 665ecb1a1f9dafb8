"""The settings of SAM 2 and DINOv2 for masks, and SAM's prompts."""

import numpy as np
from pydantic import Field

from worldloom.pipeline.params import Section

# SAM's labels for a prompt's points.
PADDING = -1
INSIDE = 1
TOP_LEFT = 2
BOTTOM_RIGHT = 3


class Sam2Config(Section):
    model: str = "facebook/sam2.1-hiera-tiny"
    image_size: int = Field(default=512, ge=128, le=1024, multiple_of=64)


class SegmenterConfig(Section):
    sam: Sam2Config = Sam2Config()
    dino: str = "facebook/dinov2-small"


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
