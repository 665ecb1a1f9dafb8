"""The commands that make, run and compare projects."""

from pathlib import Path
from typing import Annotated

import typer

from worldloom.cli.arguments import PRESETS
from worldloom.pipeline.errors import WorldloomError


def _new_folder(folder: Path) -> Path:
    path = folder.expanduser()
    if path.exists() and (path.is_file() or any(path.iterdir())):
        raise WorldloomError(f"{path}: already holds something. Name a new or empty folder.")
    return path


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    preset: Annotated[str, typer.Option(metavar="NAME", help=PRESETS)] = "small",
    recipes: Annotated[
        list[str] | None,
        typer.Option(
            "--recipe",
            metavar="NAME",
            help="Hold only reason, plan, cdlam or prm. May be repeated.",
        ),
    ] = None,
) -> None:
    """Make a Git and DVC project that runs the installed package."""
    from worldloom.data.store.folders import staged
    from worldloom.pipeline.graph import RECIPES
    from worldloom.pipeline.project import write_project

    with staged(_new_folder(folder)) as new:
        write_project(new, preset, recipes or RECIPES)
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
        list[str] | None, typer.Argument(metavar="[RECIPE]...", help="Default: the project's.")
    ] = None,
) -> None:
    """Step every model of params.yaml once, and project the run's time, memory and disk."""
    from worldloom.pipeline.graph import recipes_in
    from worldloom.pipeline.params import PARAMS_FILE, read_yaml
    from worldloom.recipes.checking.projection import Projection, check_lines
    from worldloom.recipes.checking.workloads import workload_of

    works = {name: workload_of(name, read_yaml(PARAMS_FILE)) for name in recipes or recipes_in()}
    projection = Projection.on_this_machine()
    for line in check_lines(works, projection):
        print(line, flush=True)
    for misfit in projection.misfits:
        print(f"Will not fit: {misfit}")
    if projection.misfits:
        raise WorldloomError(f"{len(projection.misfits)} part(s) will not fit on this machine")
    print("Everything fits.")


def compare(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[A] [B] [C]...",
            help="Experiments, Git revisions, or workspace. The first is the baseline.",
        ),
    ] = None,
    every: Annotated[
        bool, typer.Option("--all", help="Take every experiment on this commit.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a row a run.")] = None,
    latex: Annotated[Path | None, typer.Option(metavar="FILE", help="Write a tabular.")] = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="A PNG, PDF or SVG.")] = None,
) -> None:
    """Say what changed between runs and whether it helped, with 95% intervals.

    With no names, compare the latest experiment with the params that it started from. With one,
    do so for that experiment. With three or more, or --all, give one table with a row for each.
    A score whose test changed gets no verdict.
    """
    from worldloom.evaluation.comparison import output, sweep_output
    from worldloom.evaluation.comparison.differences import compare_runs
    from worldloom.evaluation.comparison.runs import find_runs
    from worldloom.evaluation.comparison.sweeps import sweep

    files = {"--csv": csv, "--latex": latex, "--plot": plot}
    outputs = {flag: path.expanduser() for flag, path in files.items() if path}
    sweep_output.check_outputs(outputs)
    runs = find_runs(names or [], every)
    if every or len(runs) > 2:
        table = sweep(runs)
        print(sweep_output.as_json(table) if as_json else sweep_output.as_text(table))
        sweep_output.write_outputs(table, outputs)
    else:
        found = compare_runs(*runs)
        print(output.as_json(found) if as_json else output.as_text(found))
        if outputs:
            sweep_output.write_outputs(sweep(runs), outputs)


def tables(
    report: Annotated[
        Path, typer.Argument(metavar="REPORT", help="A page, or its folder, as reports/reason.")
    ],
    folder: Annotated[Path, typer.Argument(metavar="OUT", help="A new or empty folder.")],
) -> None:
    """Write each table of a report as CSV and as LaTeX."""
    from worldloom.data.store.folders import staged
    from worldloom.report.page import read_tables
    from worldloom.report.tables import as_csv, as_latex

    found = read_tables(report.expanduser())
    with staged(_new_folder(folder)) as new:
        for name, table in found.items():
            (new / f"{name}.csv").write_text(as_csv(table), "utf-8")
            (new / f"{name}.tex").write_text(as_latex(table), "utf-8")
    print(f"Wrote {len(found)} table(s) to {folder}.")
