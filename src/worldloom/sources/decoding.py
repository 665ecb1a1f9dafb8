"""How a recipe samples its videos."""

from pydantic import PositiveFloat, PositiveInt

from worldloom.pipeline.params import Section, Side


class FramesConfig(Section):
    size: tuple[Side, Side]
    min_frames: PositiveInt
    skip_bad: bool


class DecodeConfig(FramesConfig):
    max_fps: PositiveFloat | None
