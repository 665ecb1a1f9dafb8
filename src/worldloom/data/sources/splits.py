"""How a recipe samples its videos, and splits them into train, validation and test."""

import hashlib
import math
import statistics
from collections.abc import Iterable, Mapping, Sequence

from pydantic import Field, PositiveFloat, PositiveInt

from worldloom.data.sources.recordings import Recording
from worldloom.data.sources.video import Fit
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import Section, Side


class FramesConfig(Section):
    size: tuple[Side, Side]
    min_frames: PositiveInt
    skip_bad: bool


class DecodeConfig(FramesConfig):
    max_fps: PositiveFloat | None


class CroppedDecodeConfig(DecodeConfig):
    """For a recipe whose annotations follow a crop."""

    fit: Fit = "squeeze"
    keep_shape: bool = False  # sizes then give only the number of pixels


SHAPE_STEP = 8  # pixels


def with_shape_of(size: tuple[int, int], shapes: Iterable[Sequence[int]]) -> tuple[int, int]:
    """A height and width with about as many pixels as `size`, and the median of these `shapes`."""
    ratio = statistics.median_low(width / height for height, width in shapes)
    height = math.sqrt(size[0] * size[1] / ratio)
    rows, columns = (max(2, round(side / SHAPE_STEP)) for side in (height, height * ratio))
    return SHAPE_STEP * rows, SHAPE_STEP * columns


class SplitConfig(Section):
    validation: float = Field(gt=0, lt=0.5)
    test: float = Field(gt=0, lt=0.5)


def split_episodes(names: Iterable[str], shares: Mapping[str, float], seed: int) -> dict[str, str]:
    """Give each split in `shares` its share of the episodes, at least one, and the rest to train.

    Episodes are ranked by a hash of their name, so adding videos moves few between splits.
    """
    ranked = sorted(names, key=lambda name: hashlib.sha256(f"{seed}/{name}".encode()).digest())
    held_out = [s for s, share in shares.items() for _ in range(max(1, round(share * len(ranked))))]
    if len(held_out) >= len(ranked):
        raise WorldloomError(
            f"only {len(ranked)} video(s), such as {ranked[0]}: too few to split into train, "
            f"{' and '.join(shares)}"
        )
    return dict.fromkeys(ranked, "train") | dict(zip(ranked, held_out, strict=False))


def split_recordings(
    recordings: Mapping[str, Recording], config: SplitConfig, seed: int
) -> dict[str, str]:
    """Clips of one take stay together. A data set's own test split is kept, if there is another."""
    takes = {name: found.group or name for name, found in recordings.items()}
    tested = {takes[name]: "test" for name, found in recordings.items() if found.split == "test"}
    others = set(takes.values()) - set(tested)
    if tested and others:
        splits = split_episodes(others, {"validation": config.validation}, seed) | tested
    else:
        splits = split_episodes(set(takes.values()), config.model_dump(), seed)
    return {name: splits[take] for name, take in takes.items()}
