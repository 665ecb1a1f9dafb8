"""The block of params of the encoder that groups pixels by colour."""

from pydantic import Field, PositiveFloat

from worldloom.pipeline.params import Section
from worldloom.slots.layout import EncoderSettings, SlotLayout

# A slot: the centre's x and y, the long axis's x and y, the size, then red, green and blue.
SLOT_DIM = 8


class ColourSlotsConfig(Section):
    num_slots: int = Field(ge=2, le=12)
    axis_scale: PositiveFloat
    scenery_share: float = Field(gt=0, le=1)


class ColourSettings(EncoderSettings):
    colours: ColourSlotsConfig

    def layout(self, size: tuple[int, int]) -> SlotLayout:
        return SlotLayout(self.colours.num_slots, SLOT_DIM)
