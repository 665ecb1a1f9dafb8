"""`worldloom ingest`."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from worldloom.cli.arguments import ActionKey, Camera, Source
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
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="List bad files and go on.")] = False,
    camera: Camera = None,
    action_key: ActionKey = None,
    decoder: DecoderName = DecoderName.pyav,
) -> None:
    """Decode a source into an episode store, or convert a pickle of published slots."""
    from worldloom.sources import ingest as ingesting
    from worldloom.sources.layouts import read_source
    from worldloom.sources.recordings import ReadOptions
    from worldloom.sources.slot_pickles import convert_slots

    source = source.expanduser()
    out = out.expanduser()
    shape = _parse_size(size) if size else None
    ingesting.check_target(source, out)
    if source.suffix.lower() in (".pkl", ".pickle"):
        return print(f"Wrote the slots of {convert_slots(source, out)} video(s) to {out}.")
    videos = read_source(source, ReadOptions(camera=camera, action_key=action_key))
    skipped = ingesting.ingest(videos, out, size=shape, decoder=decoder.value, skip_bad=skip_bad)
    print(f"Wrote {len(videos) - len(skipped)} episode(s) to {out}.")
