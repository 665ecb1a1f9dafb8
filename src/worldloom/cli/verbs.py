"""`worldloom verbs`."""

import sys
from pathlib import Path
from typing import Annotated

import typer


def verbs(
    table: Annotated[Path, typer.Argument(metavar="CSV", help="A table of captions.")],
    column: Annotated[
        str, typer.Option(metavar="NAME", help="The column of captions.")
    ] = "caption",
    details: Annotated[
        bool, typer.Option("--details", help="Add main_verb and confidence.")
    ] = False,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="MiniLM's name or folder.")
    ] = None,
) -> None:
    """Print the table with a `primitive` column, which is empty where none fits."""
    from worldloom.sources import tables
    from worldloom.verbs.labelling import VerbConfig, label_captions

    rows = tables.read_table(table.expanduser(), [column])
    captions = tables.column(rows, column)
    labels = label_captions(captions, VerbConfig(model=model) if model else VerbConfig())
    rows["primitive"] = [labels[caption].primitive for caption in captions]
    if details:
        rows["main_verb"] = [labels[caption].verb for caption in captions]
        rows["confidence"] = [round(labels[caption].confidence, 2) for caption in captions]
    tables.write_table(rows, sys.stdout)
