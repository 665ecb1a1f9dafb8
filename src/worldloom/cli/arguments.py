"""Arguments that several commands take."""

import math
from pathlib import Path
from typing import Annotated

import typer

PRESETS = (
    "toy, small, paper, few-videos, real-video, study-masking, study-predictors, "
    "study-reasoner, study-planning, study-debiasing, study-efficiency or study-prm."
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


def positive_rate(rate: float | None) -> float | None:
    if rate is not None and not 0 < rate < math.inf:
        raise typer.BadParameter("give frames a second, above 0")
    return rate


SourceFps = Annotated[
    float | None,
    typer.Option(metavar="RATE", callback=positive_rate, help="Where the data state no rate."),
]
