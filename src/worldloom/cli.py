"""The `worldloom` command. Each command imports what it needs, so that `--help` is quick."""

import re
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from worldloom.errors import WorldloomError, describe

PRESETS = (
    "toy, small, paper, few-videos, study-masking, study-predictors, study-reasoner, "
    "study-planning, study-debiasing, study-efficiency or study-prm."
)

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
    preset: Annotated[str, typer.Option(metavar="NAME", help=PRESETS)] = "small",
) -> None:
    """Make a Git and DVC project that runs the installed package."""
    from worldloom.project import create_project

    create_project(folder, preset)
    print(f"Made {folder} with the {preset} preset. Run `dvc repro` there.")


@app.command()
def preset(name: Annotated[str, typer.Argument(help=PRESETS)]) -> None:
    """Rewrite params.yaml from a preset, keeping your sources and machine settings."""
    from worldloom.params import PARAMS_FILE
    from worldloom.presets import apply_preset

    print("\n".join(apply_preset(PARAMS_FILE, name)) or f"{PARAMS_FILE} already is {name}.")


Source = Annotated[
    Path, typer.Argument(metavar="SRC", help="A video, a folder of videos, or a data set.")
]
Camera = Annotated[str | None, typer.Option(metavar="NAME", help="Default: the data set's first.")]
ActionKey = Annotated[str | None, typer.Option(metavar="NAME", help="LeRobot's column of actions.")]


@app.command()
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

    source, out, shape = source.expanduser(), out.expanduser(), _parse_size(size) if size else None
    ingesting.check_target(source, out)
    if source.suffix.lower() in (".pkl", ".pickle"):
        return print(f"Wrote the slots of {convert_slots(source, out)} video(s) to {out}.")
    videos = read_source(source, ReadOptions(camera=camera, action_key=action_key))
    skipped = ingesting.ingest(videos, out, size=shape, decoder=decoder.value, skip_bad=skip_bad)
    print(f"Wrote {len(videos) - len(skipped)} episode(s) to {out}.")


@app.command()
def inspect(
    source: Source,
    sheet: Annotated[
        Path | None, typer.Option(metavar="PNG", help="Default: contact-sheet.png, outside SRC.")
    ] = None,
    camera: Camera = None,
    action_key: ActionKey = None,
) -> None:
    """Print what a source holds, and draw a contact sheet of it."""
    from worldloom.recipes import inspection
    from worldloom.sources.layouts import read_source
    from worldloom.sources.recordings import ReadOptions

    source = source.expanduser()
    recordings = read_source(source, ReadOptions(camera=camera, action_key=action_key))
    print("\n".join(inspection.inspect(recordings, inspection.sheet_path(source, sheet))))


@app.command()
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
    from worldloom.recipes.cdlam import score_videos

    scores = score_videos.score(
        reference.expanduser(), generated.expanduser(), mask, box, draw, sam
    )
    print(scores.as_json() if as_json else scores.as_text())
    scores.require_any()


@app.command()
def verbs(
    table: Annotated[Path, typer.Argument(metavar="CSV", help="A table of captions.")],
    column: Annotated[
        str, typer.Option(metavar="NAME", help="The column of captions.")
    ] = "caption",
    details: Annotated[
        bool, typer.Option("--details", help="Add main_verb and confidence.")
    ] = False,
    model: Annotated[
        str | None, typer.Option(metavar="NAME", help="MiniLM's name or folder.")
    ] = None,
) -> None:
    """Print the table with a `primitive` column, which is empty where none fits."""
    from worldloom.perception.verbs import VerbConfig, label_captions
    from worldloom.sources import tables

    rows = tables.read_table(table.expanduser(), [column])
    captions = tables.column(rows, column)
    labels = label_captions(captions, VerbConfig(model=model) if model else VerbConfig())
    rows["primitive"] = [labels[caption].primitive for caption in captions]
    if details:
        rows["main_verb"] = [labels[caption].verb for caption in captions]
        rows["confidence"] = [round(labels[caption].confidence, 2) for caption in captions]
    tables.write_table(rows, sys.stdout)


@app.command()
def compare(
    first: Annotated[
        str | None,
        typer.Argument(metavar="[A]", help="An experiment, a Git revision, or workspace."),
    ] = None,
    second: Annotated[
        str | None, typer.Argument(metavar="[B]", help="Another. Differences are B minus A.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Say what changed between two runs and whether it helped, with 95% intervals.

    With no names, compare the latest experiment with the params that it started from. With one,
    do so for that experiment.
    """
    from worldloom.recipes.comparison import output
    from worldloom.recipes.comparison.changes import compare_runs
    from worldloom.recipes.comparison.runs import find_runs

    found = compare_runs(*find_runs(first, second))
    print(output.as_json(found) if as_json else output.as_text(found))


@app.command(hidden=True)
def stage(script: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run a packaged stage script. Projects made by `init` call this from dvc.yaml."""
    from worldloom.project import run_packaged_stage

    run_packaged_stage(script, arguments or [])


def main() -> None:
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        app()
    except (WorldloomError, OSError) as error:
        sys.exit(f"error: {describe(error)}")
