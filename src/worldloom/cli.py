"""The `worldloom` command. Each command imports what it needs, so that `--help` is quick."""

import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from worldloom.errors import WorldloomError

app = typer.Typer(
    help="From video to trained and evaluated world models.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


class DecoderName(StrEnum):
    pyav = "pyav"
    decord = "decord"


def _parse_size(text: str) -> tuple[int, int]:
    from worldloom.sources.video import MAX_SIDE

    match = re.fullmatch(r"\s*(\d+)\s*[xX\u00d7]\s*(\d+)\s*", text)
    if not match or not all(0 < int(side) <= MAX_SIDE for side in match.groups()):
        raise WorldloomError(f"--size is {text!r}: write HxW, such as 224x224, up to {MAX_SIDE}")
    return int(match[1]), int(match[2])


@app.command()
def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    preset: Annotated[str, typer.Option(metavar="NAME", help="toy, small or paper.")] = "small",
) -> None:
    """Make a Git and DVC project that runs the installed package."""
    from worldloom.project import create_project

    create_project(folder, preset)
    print(f"Made {folder} with the {preset} preset. Run `dvc repro` there.")


@app.command()
def preset(name: Annotated[str, typer.Argument(help="toy, small or paper.")]) -> None:
    """Rewrite params.yaml from a preset, keeping your sources and machine settings."""
    from worldloom.params import PARAMS_FILE
    from worldloom.presets import apply_preset

    print("\n".join(apply_preset(PARAMS_FILE, name)) or f"{PARAMS_FILE} already is {name}.")


@app.command()
def ingest(
    source: Annotated[Path, typer.Argument(metavar="SRC", help="A video, or a folder of videos.")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="The episode store to write.")],
    size: Annotated[str | None, typer.Option(metavar="HxW", help="Default: native.")] = None,
    skip_bad: Annotated[bool, typer.Option("--skip-bad", help="List bad files and go on.")] = False,
    decoder: DecoderName = DecoderName.pyav,
) -> None:
    """Decode videos into an episode store, for worldloom.open_episodes."""
    from worldloom.sources import ingest as ingesting
    from worldloom.sources.folders import find_videos

    source, out = source.expanduser(), out.expanduser()
    videos = find_videos(source)
    ingesting.check_target(source, out)
    shape = _parse_size(size) if size else None
    skipped = ingesting.ingest(videos, out, size=shape, decoder=decoder.value, skip_bad=skip_bad)
    print(f"Wrote {len(videos) - len(skipped)} episode(s) to {out}.")


@app.command(hidden=True)
def stage(script: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run a packaged stage script. Projects made by `init` call this from dvc.yaml."""
    from worldloom.project import run_packaged_stage

    run_packaged_stage(script, arguments or [])


def main() -> None:
    try:
        app()
    except WorldloomError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        sys.exit(f"error: {error.filename or 'disk'}: {error.strerror or error}")
