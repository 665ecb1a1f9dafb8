"""The settings of the masks, apart from masks.py so that checking params imports no torch."""

from pydantic import Field, PositiveInt

from worldloom.evaluation.fdce.sam2_config import Prompt, SegmenterConfig


class MaskingConfig(SegmenterConfig):
    keyframe_every: int = Field(ge=1, le=64)
    budget: PositiveInt | None
    frames_per_video: int | None = Field(ge=2)
    prompts: dict[str, Prompt]
