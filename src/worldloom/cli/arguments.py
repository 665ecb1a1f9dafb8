"""Arguments that several commands take."""

import math
import re
from pathlib import Path
from typing import Annotated, Any

import typer

from worldloom.pipeline.errors import WorldloomError

PRESETS = (
    "toy, small, paper, released, released-toy, few-videos, real-video, study-masking, "
    "study-resting, study-settings, study-predictors, study-reasoner, study-planning, "
    "study-debiasing, study-efficiency, study-prm, study-remedies or study-games."
)

Source = Annotated[
    Path, typer.Argument(metavar="SRC", help="A video, a folder of videos, or a data set.")
]
SkipBad = Annotated[bool, typer.Option("--skip-bad", help="List bad files and go on.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="cpu, cuda or mps.")]
Camera = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the data set's first.")]
ActionKey = Annotated[
    str | None, typer.Option(metavar="NAME", help="The column of actions, or several: A,B.")
]
CaptionKey = Annotated[str | None, typer.Option(metavar="NAME", help="The field of captions.")]
Size = Annotated[str | None, typer.Option(metavar="HxW", help="Default: native.")]


def _checked_rate(option: typer.CallbackParam, rate: float | None) -> float | None:
    if rate is not None and not 0 < rate < math.inf:
        raise WorldloomError(f"{option.opts[0]} is {rate:g}: give frames a second, above 0")
    return rate


def _rate(help: str) -> Any:
    return typer.Option(metavar="RATE", callback=_checked_rate, help=help)


Fps = Annotated[float | None, _rate("Keep every k-th frame, to come nearest to this rate.")]
SourceFps = Annotated[float | None, _rate("Where the data state no rate.")]


def parsed_size(text: str | None) -> tuple[int, int] | None:
    from worldloom.pipeline.params import MAX_SIDE

    if not text:
        return None
    match = re.fullmatch(r"\s*(\d+)\s*[xX\u00d7]\s*(\d+)\s*", text)
    if not match or not all(0 < int(side) <= MAX_SIDE for side in match.groups()):
        raise WorldloomError(f"--size is {text!r}: write HxW, such as 224x224, up to {MAX_SIDE}")
    return int(match[1]), int(match[2])
