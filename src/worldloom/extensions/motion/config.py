"""The settings of the mask network."""

from typing import Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from worldloom.pipeline.params import Section
from worldloom.training.config import TrainConfig

POSE = 5  # the values that `mask_poses` gives


class GeometryConfig(Section):
    """The mask network, and the clips whose motion teaches it. Sizes are in pixels."""

    image_size: int = Field(ge=32, multiple_of=4)
    crop: int = Field(ge=16, multiple_of=4)
    width: int = Field(ge=4, multiple_of=2)
    videos: PositiveInt
    frames: int = Field(ge=8)
    frameskip: PositiveInt
    appearance_axes: int = Field(ge=1, le=24)
    train: TrainConfig

    @model_validator(mode="after")
    def _crops_fit(self) -> Self:
        if self.crop > self.image_size:
            raise ValueError("crop is above image_size")
        return self


class PosesConfig(GeometryConfig):
    axis_scale: PositiveFloat  # lengthens a slot's axis, which sets what a turn costs a planner
