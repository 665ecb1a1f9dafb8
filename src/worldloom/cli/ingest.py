"""`worldloom ingest`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from worldloom.cli.arguments import (
    ActionKey,
    Camera,
    CaptionKey,
    Fps,
    Size,
    SkipBad,
    Source,
    SourceFps,
    checked_fps,
    parsed_size,
)


class DecoderName(StrEnum):
    pyav = "pyav"
    decord = "decord"


def ingest(
    source: Source,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The store to write.")],
    size: Size = None,
    skip_bad: SkipBad = False,
    camera: Camera = None,
    action_key: ActionKey = None,
    decoder: DecoderName = DecoderName.pyav,
    fps: Fps = None,
    caption_key: CaptionKey = None,
    source_fps: SourceFps = None,
) -> None:
    """Decode a source into an episode store, or convert a pickle of published slots."""
    from worldloom.sources import ingest as ingesting
    from worldloom.sources.layouts import read_source
    from worldloom.sources.recordings import ReadOptions
    from worldloom.sources.slot_pickles import convert_slots
    from worldloom.store.manifests import replacing_store
    from worldloom.store.sequences import SequenceStore

    source = source.expanduser()
    out = out.expanduser()
    shape, fps = parsed_size(size), checked_fps(fps)
    if source.suffix.lower() in (".pkl", ".pickle"):
        with replacing_store(out, "slots", source) as folder:
            count = convert_slots(source, folder)
        return print(f"Wrote the slots of {count} video(s) to {out}.")
    options = ReadOptions(
        camera=camera, action_key=action_key, caption_key=caption_key, source_fps=source_fps
    )
    with replacing_store(out, "episodes", source) as folder:
        videos = read_source(source, options)
        skipped = ingesting.ingest(
            videos, folder, size=shape, max_fps=fps, decoder=decoder.value, skip_bad=skip_bad
        )
    print(f"Wrote {len(videos) - len(skipped)} episode(s) to {out}.")
    if fps:
        rates = {row["fps"] for row in SequenceStore(out, "episodes").records}
        print(f"Frames a second: {', '.join(sorted({f'{rate:.3g}' for rate in rates}))}.")
