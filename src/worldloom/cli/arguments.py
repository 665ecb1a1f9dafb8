"""Arguments that several commands take."""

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
ActionKey = Annotated[str | None, typer.Option(metavar="NAME", help="LeRobot's column of actions.")]
