"""`worldloom slots`."""

from pathlib import Path
from typing import Annotated

import typer

from worldloom.cli.arguments import (
    Camera,
    Device,
    Fps,
    Size,
    SkipBad,
    Source,
    SourceFps,
    checked_fps,
    parsed_size,
)
from worldloom.pipeline.errors import WorldloomError


def slots(
    source: Source,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The store to write.")],
    model: Annotated[Path, typer.Option(metavar="ENCODER", help="An encoder's checkpoint.")],
    size: Size = None,
    fps: Fps = None,
    camera: Camera = None,
    source_fps: SourceFps = None,
    skip_bad: SkipBad = False,
    device: Device = "auto",
) -> None:
    """Write each video's object slots, from a trained encoder."""
    from worldloom.pipeline.systems import every_model
    from worldloom.slots.encoder import SavedEncoder
    from worldloom.slots.extraction import extract_slots
    from worldloom.slots.from_videos import slots_from_videos
    from worldloom.sources.layouts import read_source
    from worldloom.sources.recordings import ReadOptions
    from worldloom.store.checkpoints import load_one_of
    from worldloom.store.folders import MANIFEST
    from worldloom.store.manifests import replacing_store
    from worldloom.store.sequences import SequenceStore
    from worldloom.training.hardware import Hardware, device_named

    source, out, model = (path.expanduser() for path in (source, out, model))
    shape, fps = parsed_size(size), checked_fps(fps)
    with replacing_store(out, "slots", source, model) as folder:
        hardware = Hardware.model_validate({"device": device_named(device).type})
        encoder = load_one_of(model, *every_model())
        if not isinstance(encoder, SavedEncoder):
            raise WorldloomError(f"{model}: is not an encoder")
        if not (source / MANIFEST).is_file():
            videos = read_source(source, ReadOptions(camera=camera, source_fps=source_fps))
            slots_from_videos(
                encoder, videos, folder, hardware, size=shape, max_fps=fps, skip_bad=skip_bad
            )
        elif shape or fps:
            raise WorldloomError(
                f"{source}: is decoded already. Give --size and --fps to `ingest`."
            )
        else:
            extract_slots(encoder, SequenceStore(source, "episodes"), folder, hardware)
    print(f"Wrote the slots of {len(SequenceStore(out, 'slots').records)} video(s) to {out}.")
