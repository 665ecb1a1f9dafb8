"""The top level of params.yaml."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import PARAMS_FILE, Name, Section
from worldloom.sources.splits import SplitConfig
from worldloom.sources.video import VideoConfig
from worldloom.training.hardware import Hardware


def _distinct(seeds: list[int]) -> list[int]:
    if len(set(seeds)) < len(seeds):
        raise ValueError("a seed is listed twice")
    return seeds


Seeds = Annotated[list[NonNegativeInt], Field(min_length=1), AfterValidator(_distinct)]


class SharedParams(Section):
    """Each recipe narrows its own sections, so that it is not held up by another's."""

    preset: str
    studies: dict[Name, Literal["reason", "plan", "cdlam", "prm"]]
    seed: NonNegativeInt
    split: SplitConfig
    video: VideoConfig
    hardware: Hardware
    processes: PositiveInt
    mask: Any
    reason: Any
    plan: Any
    cdlam: Any
    prm: Any


def check_source(key: str, source: str) -> None:
    """Refuse a path that DVC could not track."""
    if source.startswith("~"):
        raise WorldloomError(
            f"{PARAMS_FILE}: {key} starts with ~, which DVC does not expand. "
            f"Write {Path(source).expanduser()}"
        )
    if not Path(source).exists():
        raise WorldloomError(f"{PARAMS_FILE}: {key} is {source}: no such file or folder")
