"""`worldloom label`."""

from pathlib import Path
from typing import Annotated

import typer

from worldloom.cli.arguments import Device, SkipBad, Source, SourceFps


def label(
    source: Source,
    out: Annotated[
        Path,
        typer.Argument(
            metavar="OUT", help="A .parquet file or a new folder, which for LeRobot is a data set."
        ),
    ],
    model: Annotated[Path, typer.Option(metavar="LAM", help="A LAM's checkpoint.")],
    bridge: Annotated[
        Path | None, typer.Option(metavar="DIR", help="That LAM's bridge, to estimate actions too.")
    ] = None,
    camera: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the one that the LAM trained on.")
    ] = None,
    source_fps: SourceFps = None,
    skip_bad: SkipBad = False,
    device: Device = "auto",
) -> None:
    """Write each frame's latent action, at the rate and size that the model was trained on."""
    from worldloom.cli.labelling.episodes import Labeller
    from worldloom.cli.labelling.output import write_labels
    from worldloom.sources.recordings import ReadOptions

    labeller = Labeller(model.expanduser(), bridge and bridge.expanduser(), device)
    options = ReadOptions(camera=camera, source_fps=source_fps)
    write_labels(source.expanduser(), out.expanduser(), labeller, options, skip_bad)
