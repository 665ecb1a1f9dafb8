"""`worldloom init`."""

from pathlib import Path
from typing import Annotated

import typer

from worldloom.cli.arguments import PRESETS
from worldloom.pipeline.errors import WorldloomError


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    preset: Annotated[str, typer.Option(metavar="NAME", help=PRESETS)] = "small",
) -> None:
    """Make a Git and DVC project that runs the installed package."""
    from worldloom.pipeline.project import write_project
    from worldloom.store.folders import staged

    path = folder.expanduser()
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise WorldloomError(f"{path}: already holds something. Name a new or empty folder.")
    with staged(path) as new:
        write_project(new, preset)
    print(f"Made {folder} with the {preset} preset. Run `dvc repro` there.")
