"""The block of params of the encoder that keeps DINOv2's patches."""

from pydantic import PositiveInt

from worldloom.pipeline.params import Section
from worldloom.slots.feature_config import BackboneConfig
from worldloom.slots.layout import EncoderSettings, SlotLayout


class PatchTokensConfig(Section):
    backbone: BackboneConfig
    axes: PositiveInt | None


class PatchSettings(EncoderSettings):
    patches: PatchTokensConfig

    def layout(self, size: tuple[int, int]) -> SlotLayout:
        return SlotLayout(self.patches.backbone.grid**2, self.patches.axes, by_place=True)
