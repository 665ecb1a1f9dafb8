"""`worldloom fdce`."""

from pathlib import Path
from typing import Annotated

import typer


def fdce(
    reference: Annotated[Path, typer.Argument(metavar="REF", help="The true video, or a folder.")],
    generated: Annotated[
        Path, typer.Argument(metavar="GEN", help="The generated one, or a folder.")
    ],
    mask: Annotated[
        Path | None,
        typer.Option(
            metavar="PNG",
            help="The first frame's foreground, or a folder of masks named as the videos.",
        ),
    ] = None,
    box: Annotated[
        str | None, typer.Option(metavar="X0,Y0,X1,Y1", help="The foreground, in pixels.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    draw: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="Write the tracks to this MP4, or for folders to this folder."
        ),
    ] = None,
    sam: Annotated[
        str | None, typer.Option(metavar="MODEL", help="SAM 2's name or folder.")
    ] = None,
) -> None:
    """Score how far GEN's foreground motion is from REF's, in pixels.

    Without --mask or --box, SAM 2 segments what moves.
    """
    from worldloom.motion import score_videos

    scores = score_videos.score(
        reference.expanduser(), generated.expanduser(), mask, box, draw, sam
    )
    print(scores.as_json() if as_json else scores.as_text())
    scores.require_any()
