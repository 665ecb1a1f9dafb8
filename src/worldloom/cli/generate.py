"""`worldloom generate`."""

from pathlib import Path
from typing import Annotated

import typer

from worldloom.cli.arguments import Device
from worldloom.pipeline.errors import WorldloomError

USUAL_FPS = 10  # for a checkpoint that does not say


def generate(
    frame: Annotated[
        Path, typer.Argument(metavar="FRAME", help="An image, or a video whose frame is taken.")
    ],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The .mp4 to write.")],
    model: Annotated[Path, typer.Option(metavar="ACWM", help="A world model's checkpoint.")],
    latents: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="(T, Z) as .npy, or what `worldloom label` wrote."),
    ] = None,
    commands: Annotated[
        Path | None, typer.Option(metavar="FILE", help="(T, A) as .npy: each a change.")
    ] = None,
    bridge: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The bridge that reads the commands.")
    ] = None,
    absolute: Annotated[
        bool, typer.Option("--absolute", help="The rows are targets: take their changes.")
    ] = False,
    episode: Annotated[
        str | None, typer.Option(metavar="NAME", help="Which of a table's episodes.")
    ] = None,
    start: Annotated[
        int, typer.Option(min=0, metavar="N", help="The video's frame, and the file's row.")
    ] = 0,
    steps: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Default: to the end of the file.")
    ] = None,
    fps: Annotated[
        float | None,
        typer.Option(min=0, metavar="RATE", help="Of the .npy's rows. Default: the model's."),
    ] = None,
    seed: int = 0,
    device: Device = "auto",
) -> None:
    """Make a video from a frame and latent actions, or a robot's commands."""
    import numpy as np

    from worldloom.cdlam.acwm import Acwm
    from worldloom.cli import generation
    from worldloom.sources.video import resized
    from worldloom.store.folders import require_apart, staged_file
    from worldloom.store.video_files import write_video
    from worldloom.training.hardware import device_named

    frame = frame.expanduser()
    out = out.expanduser()
    if out.suffix.lower() != ".mp4":
        raise WorldloomError(f"{out}: name an .mp4 file")
    require_apart(out, frame, *(path and path.expanduser() for path in (model, bridge, commands)))
    generation.require_replaceable(out)
    acwm = Acwm.load(model.expanduser()).to(device_named(device))
    if latents and not (commands or bridge or absolute):
        path = latents.expanduser()
        rows, rate = generation.read_latents(path, episode, fps)
        stride = generation.row_stride(rate, frame, acwm.config)
        driving = generation.rows_from(path, rows, acwm.config.latent_dim, start)[::stride]
    elif commands and bridge and not (latents or episode):
        stride = generation.row_stride(fps, frame, acwm.config)
        driving = generation.commanded_latents(
            commands.expanduser(), bridge.expanduser(), acwm.config, absolute, start, stride
        )
    else:
        raise WorldloomError("give either --latents, or --commands with --bridge")
    first = resized(generation.read_frame(frame, start), acwm.config.size)
    video = np.concatenate([first[None], acwm.rollout(first, driving[:steps], seed)])
    with staged_file(out) as path:
        write_video(path, video, acwm.config.fps or USUAL_FPS, comment=generation.MARK)
    print(f"Wrote the first frame and {len(video) - 1} more to {out}.")
