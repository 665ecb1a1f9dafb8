"""The settings of DINOv2, and of the features that are taken from it."""

from typing import Literal

from pydantic import Field, PositiveInt

from worldloom.pipeline.params import Section

PATCH = 14


class BackboneConfig(Section):
    model: str
    image_size: int = Field(gt=0, multiple_of=PATCH)
    blocks: PositiveInt

    @property
    def grid(self) -> int:
        return self.image_size // PATCH


class FeatureConfig(Section):
    backbone: BackboneConfig
    coherent_axes: PositiveInt | None
    affinity: Literal["keys", "features"]
    videos: PositiveInt
    frames: PositiveInt
    frameskip: PositiveInt
    flip: bool
