"""VideoSAUR's block of params."""

from typing import Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from worldloom.pipeline.params import Section
from worldloom.slots.feature_config import FeatureConfig
from worldloom.slots.geometry import GEOMETRY
from worldloom.slots.layout import EncoderSettings, SlotLayout
from worldloom.slots.refined.config import POSE, GeometryConfig, PosesConfig
from worldloom.training.config import TrainConfig

HEADS = 4


class DuplicateConfig(Section):
    similarity: float = Field(gt=0, lt=1)
    distance: PositiveFloat  # in frame widths


class VideoSaurConfig(Section):
    num_slots: int = Field(ge=2, le=255)
    slot_dim: int = Field(gt=0, multiple_of=HEADS)
    clip_frames: int = Field(ge=2)
    first_iterations: PositiveInt
    iterations: PositiveInt
    mixer_blocks: NonNegativeInt
    decoder_widths: list[PositiveInt]
    similarity_weight: NonNegativeFloat
    temperature: PositiveFloat
    clustering_start: bool
    drop_duplicates: DuplicateConfig | None
    relink_cosine: float | None = Field(gt=-1, lt=1)


class VideoSaurSettings(EncoderSettings):
    features: FeatureConfig
    model: VideoSaurConfig
    train: TrainConfig
    geometry: GeometryConfig | None = None
    poses: PosesConfig | None = None

    @model_validator(mode="after")
    def _clips_fit(self) -> Self:
        if self.model.clip_frames > self.features.frames:
            raise ValueError("model.clip_frames is above features.frames")
        if self.geometry and self.poses:
            raise ValueError("takes geometry or poses, and not both")
        return self

    def layout(self, size: tuple[int, int]) -> SlotLayout:
        if self.poses:
            return SlotLayout(self.model.num_slots, POSE + self.poses.appearance_axes)
        if self.geometry:
            slot_dim = GEOMETRY + self.geometry.appearance_axes
            return SlotLayout(self.model.num_slots, slot_dim, has_geometry=True)
        return SlotLayout(self.model.num_slots, self.model.slot_dim)

    @property
    def clip_span(self) -> int:
        span = (self.model.clip_frames - 1) * self.features.frameskip + 1
        # Motion is told from three frames at least.
        masks = self.geometry or self.poses
        return max(span, 2 * masks.frameskip + 1) if masks else span
