"""`worldloom run`."""

from typing import Annotated

import typer


def run(
    targets: Annotated[
        list[str] | None, typer.Argument(metavar="[STAGE]...", help="Default: all.")
    ] = None,
    jobs: Annotated[
        int, typer.Option(min=1, max=64, help="Stages at once. They divide the cores.")
    ] = 2,
) -> None:
    """Do what `dvc repro` does, with independent arms, seeds and recipes side by side."""
    from worldloom.pipeline.side_by_side import reproduce

    count = reproduce(targets or [], jobs)
    print(f"Brought {count} stage(s) up to date." if count else "Everything is up to date.")
