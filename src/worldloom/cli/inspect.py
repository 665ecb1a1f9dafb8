"""`worldloom inspect`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, cast

import typer

from worldloom.cli.arguments import ActionKey, Camera, CaptionKey, Source, SourceFps


class ActionKind(StrEnum):
    absolute = "absolute"
    relative = "relative"


def inspect(
    source: Source,
    sheet: Annotated[
        Path | None, typer.Option(metavar="PNG", help="Default: contact-sheet.png, outside SRC.")
    ] = None,
    camera: Camera = None,
    action_key: ActionKey = None,
    action_kind: Annotated[
        ActionKind | None, typer.Option(help="As cdlam.actions.kind. Default: the one that fits.")
    ] = None,
    caption_key: CaptionKey = None,
    source_fps: SourceFps = None,
    quick: Annotated[
        bool, typer.Option("--quick", help="Count frames without decoding them.")
    ] = False,
) -> None:
    """Print what a source holds, and draw a contact sheet of it."""
    from worldloom.cli import inspection
    from worldloom.sources.actions.columns import Base
    from worldloom.sources.recordings import ReadOptions

    source = source.expanduser()
    options = ReadOptions(
        camera=camera, action_key=action_key, caption_key=caption_key, source_fps=source_fps
    )
    sheet = inspection.sheet_path(source, sheet)
    base = cast(Base | None, action_kind and action_kind.value)
    print("\n".join(inspection.inspect(source, options, sheet, quick, base)))
