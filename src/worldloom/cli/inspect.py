"""`worldloom inspect`."""

from pathlib import Path
from typing import Annotated

import typer

from worldloom.cli.arguments import ActionKey, Camera, CaptionKey, Source, SourceFps


def inspect(
    source: Source,
    sheet: Annotated[
        Path | None, typer.Option(metavar="PNG", help="Default: contact-sheet.png, outside SRC.")
    ] = None,
    camera: Camera = None,
    action_key: ActionKey = None,
    caption_key: CaptionKey = None,
    source_fps: SourceFps = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Count frames without decoding them.")
    ] = False,
) -> None:
    """Print what a source holds, and draw a contact sheet of it."""
    from worldloom.cli import inspection
    from worldloom.sources.recordings import ReadOptions

    source = source.expanduser()
    options = ReadOptions(
        camera=camera, action_key=action_key, caption_key=caption_key, source_fps=source_fps
    )
    print(
        "\n".join(inspection.inspect(source, options, inspection.sheet_path(source, sheet), quick))
    )
