"""VideoSAUR's block of params."""

from typing import Self

from pydantic import model_validator

from worldloom.pipeline.params import Section
from worldloom.slots.features import FeatureConfig
from worldloom.slots.refined.config import GeometryConfig
from worldloom.slots.videosaur.model import VideoSaurConfig
from worldloom.training.config import TrainConfig


class EncoderParams(Section):
    features: FeatureConfig
    model: VideoSaurConfig
    train: TrainConfig
    geometry: GeometryConfig | None = None

    @model_validator(mode="after")
    def _clips_fit(self) -> Self:
        if self.model.clip_frames > self.features.frames:
            raise ValueError("model.clip_frames is above features.frames")
        return self

    @property
    def num_slots(self) -> int:
        return self.model.num_slots

    @property
    def clip_span(self) -> int:
        """Video frames from the first to the last of a training clip."""
        return (self.model.clip_frames - 1) * self.features.frameskip + 1
