"""`worldloom compare`."""

from typing import Annotated

import typer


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
    from worldloom.cli.comparison import output
    from worldloom.cli.comparison.changes import compare_runs
    from worldloom.cli.comparison.runs import find_runs

    found = compare_runs(*find_runs(first, second))
    print(output.as_json(found) if as_json else output.as_text(found))
