"""`worldloom stage`."""

from typing import Annotated

import typer


def stage(script: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run a packaged stage script. Projects made by `init` call this from dvc.yaml."""
    from worldloom.pipeline.project import run_packaged_stage

    run_packaged_stage(script, arguments or [])
