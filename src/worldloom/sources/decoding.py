"""How a recipe samples its videos."""

from pydantic import PositiveFloat, PositiveInt

from worldloom.params import Section


class DecodeConfig(Section):
    size: tuple[PositiveInt, PositiveInt]
    max_fps: PositiveFloat | None
    min_frames: PositiveInt
    skip_bad: bool
