"""The block of params of the slots that are made from annotations."""

from pydantic import Field

from worldloom.pipeline.params import Section
from worldloom.programs.scene import ATTRIBUTES
from worldloom.slots.geometry import GEOMETRY
from worldloom.slots.layout import EncoderSettings, SlotLayout


class AnnotatedConfig(Section):
    num_slots: int = Field(ge=2)


class AnnotatedSettings(EncoderSettings):
    features: None = None
    annotations: AnnotatedConfig

    def layout(self, size: tuple[int, int]) -> SlotLayout:
        slot_dim = GEOMETRY + sum(map(len, ATTRIBUTES.values()))
        return SlotLayout(self.annotations.num_slots, slot_dim, has_geometry=True)
