"""`worldloom inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from worldloom.cli.arguments import ActionKey, Camera, Source


def inspect(
    source: Source,
    sheet: Annotated[
        Path | None, typer.Option(metavar="PNG", help="Default: contact-sheet.png, outside SRC.")
    ] = None,
    camera: Camera = None,
    action_key: ActionKey = None,
) -> None:
    """Print what a source holds, and draw a contact sheet of it."""
    from worldloom.cli import inspection
    from worldloom.sources.layouts import read_source
    from worldloom.sources.recordings import ReadOptions

    source = source.expanduser()
    recordings = read_source(source, ReadOptions(camera=camera, action_key=action_key))
    print("\n".join(inspection.inspect(recordings, inspection.sheet_path(source, sheet))))
