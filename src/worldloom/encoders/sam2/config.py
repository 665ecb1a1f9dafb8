"""The block of params of the encoder that follows SAM 2's masks."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from worldloom.encoders.config import BackboneConfig, EncoderSettings, SlotLayout
from worldloom.encoders.geometry import GEOMETRY
from worldloom.evaluation.fdce.sam2_config import Sam2Config
from worldloom.pipeline.params import Section


class DiscoveryConfig(Section):
    keyframe_every: PositiveInt = 4  # frames
    points: PositiveInt = 24  # prompts on each keyframe
    min_quality: float = Field(default=0.85, ge=0, le=1)  # SAM's expected IoU times its stability
    min_area: float = Field(default=0.001, ge=0, le=1)  # shares of the frame
    max_area: float = Field(default=0.3, gt=0, le=1)
    min_contrast: NonNegativeFloat = 25  # across the outline, in levels of 255


class TrackingConfig(Section):
    min_quality: float = Field(default=0.5, ge=0, le=1)  # SAM's expected IoU times its stability
    min_similarity: float = Field(default=0.65, ge=0, le=1)  # of a mask's colours to its object's
    # The largest departure from constant velocity in one frame, as a share of the mean side.
    max_jump: float = Field(default=0.2, gt=0)
    max_gap: NonNegativeInt = 8  # frames for which a hidden object is looked for
    max_objects: PositiveInt = 24  # followed at once, which bounds the cost


class Sam2ObjectsConfig(Section):
    num_slots: int = Field(ge=2, le=256)  # the last is the background's
    sam: Sam2Config
    backbone: BackboneConfig
    appearance_axes: PositiveInt = 16
    fitting_frames: PositiveInt = 16  # whose objects the axes are fitted to
    discovery: DiscoveryConfig = DiscoveryConfig()
    tracking: TrackingConfig = TrackingConfig()


class Sam2Settings(EncoderSettings):
    features: None = None  # it trains on none
    sam2: Sam2ObjectsConfig

    def layout(self, size: tuple[int, int]) -> SlotLayout:
        slot_dim = GEOMETRY + self.sam2.appearance_axes
        return SlotLayout(self.sam2.num_slots, slot_dim, has_geometry=True)
