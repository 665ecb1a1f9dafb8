"""The commands that make, run and compare projects."""

from pathlib import Path
from typing import Annotated

import typer

from worldloom.cli.arguments import PRESETS
from worldloom.pipeline.errors import WorldloomError


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    preset: Annotated[str, typer.Option(metavar="NAME", help=PRESETS)] = "small",
) -> None:
    """Make a Git and DVC project that runs the installed package."""
    from worldloom.data.store.folders import staged
    from worldloom.pipeline.project import write_project

    path = folder.expanduser()
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise WorldloomError(f"{path}: already holds something. Name a new or empty folder.")
    with staged(path) as new:
        write_project(new, preset)
    print(f"Made {folder} with the {preset} preset. Run `dvc repro` there.")


def upgrade() -> None:
    """Replace the dvc.yaml of a project from `init` with that of the installed package."""
    from worldloom.pipeline.project import upgrade_project

    if upgrade_project():
        print("Replaced dvc.yaml. `git diff` shows how, and any stage of your own to put back.")
    else:
        print("dvc.yaml is up to date.")


def preset(name: Annotated[str, typer.Argument(help=PRESETS)]) -> None:
    """Rewrite params.yaml from a preset, keeping your sources and machine settings."""
    from worldloom.pipeline.params import PARAMS_FILE
    from worldloom.pipeline.presets import apply_preset

    print("\n".join(apply_preset(PARAMS_FILE, name)) or f"{PARAMS_FILE} already is {name}.")


def run(
    targets: Annotated[
        list[str] | None, typer.Argument(metavar="[STAGE]...", help="Default: all.")
    ] = None,
    jobs: Annotated[
        int, typer.Option(min=1, max=64, help="Stages at once. They divide the cores.")
    ] = 2,
) -> None:
    """Do what `dvc repro` does, with independent arms, seeds and recipes side by side."""
    from worldloom.pipeline.side_by_side import reproduce

    count = reproduce(targets or [], jobs)
    print(f"Brought {count} stage(s) up to date." if count else "Everything is up to date.")


def stage(script: str, arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run a packaged stage script. Projects made by `init` call this from dvc.yaml."""
    from worldloom.pipeline.project import run_packaged_stage

    run_packaged_stage(script, arguments or [])


def check(
    recipes: Annotated[
        list[str] | None, typer.Argument(metavar="[RECIPE]...", help="Default: all four.")
    ] = None,
) -> None:
    """Step every model of params.yaml once, and project the run's time, memory and disk."""
    from worldloom.pipeline.params import PARAMS_FILE, read_yaml
    from worldloom.recipes.checking.projection import Projection, check_lines
    from worldloom.recipes.checking.workloads import RECIPES, workload_of

    works = {name: workload_of(name, read_yaml(PARAMS_FILE)) for name in recipes or RECIPES}
    projection = Projection.on_this_machine()
    for line in check_lines(works, projection):
        print(line, flush=True)
    for misfit in projection.misfits:
        print(f"Will not fit: {misfit}")
    if projection.misfits:
        raise WorldloomError(f"{len(projection.misfits)} part(s) will not fit on this machine")
    print("Everything fits.")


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
    do so for that experiment. A score whose test changed gets no verdict.
    """
    from worldloom.evaluation.comparison import output
    from worldloom.evaluation.comparison.differences import compare_runs
    from worldloom.evaluation.comparison.runs import find_runs

    found = compare_runs(*find_runs(first, second))
    print(output.as_json(found) if as_json else output.as_text(found))
