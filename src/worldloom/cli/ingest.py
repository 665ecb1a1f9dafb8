"""`worldloom ingest`."""

import math
import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from worldloom.cli.arguments import ActionKey, Camera, CaptionKey, SkipBad, Source, SourceFps
from worldloom.pipeline.errors import WorldloomError


class DecoderName(StrEnum):
    pyav = "pyav"
    decord = "decord"


def _parse_size(text: str) -> tuple[int, int]:
    from worldloom.pipeline.params import MAX_SIDE

    match = re.fullmatch(r"\s*(\d+)\s*[xX\u00d7]\s*(\d+)\s*", text)
    if not match or not all(0 < int(side) <= MAX_SIDE for side in match.groups()):
        raise WorldloomError(f"--size is {text!r}: write HxW, such as 224x224, up to {MAX_SIDE}")
    return int(match[1]), int(match[2])


def ingest(
    source: Source,
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The store to write.")],
    size: Annotated[str | None, typer.Option(metavar="HxW", help="Default: native.")] = None,
    skip_bad: SkipBad = False,
    camera: Camera = None,
    action_key: ActionKey = None,
    decoder: DecoderName = DecoderName.pyav,
    fps: Annotated[
        float | None,
        typer.Option(metavar="RATE", help="Keep every k-th frame, to come nearest to this rate."),
    ] = None,
    caption_key: CaptionKey = None,
    source_fps: SourceFps = None,
) -> None:
    """Decode a source into an episode store, or convert a pickle of published slots."""
    from worldloom.sources import ingest as ingesting
    from worldloom.sources.layouts import read_source
    from worldloom.sources.recordings import ReadOptions
    from worldloom.sources.slot_pickles import convert_slots
    from worldloom.store.sequences import SequenceStore

    source = source.expanduser()
    out = out.expanduser()
    shape = _parse_size(size) if size else None
    if fps is not None and not 0 < fps < math.inf:
        raise WorldloomError(f"--fps is {fps:g}: give frames a second, above 0")
    ingesting.check_target(source, out)
    if source.suffix.lower() in (".pkl", ".pickle"):
        return print(f"Wrote the slots of {convert_slots(source, out)} video(s) to {out}.")
    options = ReadOptions(
        camera=camera, action_key=action_key, caption_key=caption_key, source_fps=source_fps
    )
    videos = read_source(source, options)
    skipped = ingesting.ingest(
        videos, out, size=shape, max_fps=fps, decoder=decoder.value, skip_bad=skip_bad
    )
    print(f"Wrote {len(videos) - len(skipped)} episode(s) to {out}.")
    if fps:
        rates = {row["fps"] for row in SequenceStore(out, "episodes").records}
        print(f"Frames a second: {', '.join(sorted({f'{rate:.3g}' for rate in rates}))}.")
