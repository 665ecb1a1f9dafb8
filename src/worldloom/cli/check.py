"""`worldloom check`."""

from typing import Annotated

import typer

from worldloom.pipeline.errors import WorldloomError


def check(
    recipes: Annotated[
        list[str] | None, typer.Argument(metavar="[RECIPE]...", help="Default: all four.")
    ] = None,
) -> None:
    """Step every model of params.yaml once, and project the run's time, memory and disk."""
    from pydantic import PositiveInt

    from worldloom.cli.checking.measuring import free_memory
    from worldloom.cli.checking.projection import Projection, check_lines
    from worldloom.pipeline.params import PARAMS_FILE, machine_param, read_yaml
    from worldloom.recipes.workloads import RECIPES, workload_of
    from worldloom.training.hardware import Hardware

    if unknown := set(recipes or ()) - set(RECIPES):
        raise WorldloomError(f"no recipe named {unknown.pop()}. Choose from {', '.join(RECIPES)}.")
    works = {name: workload_of(name, read_yaml(PARAMS_FILE)) for name in recipes or RECIPES}
    processes = machine_param("processes", PositiveInt)
    hardware = machine_param("hardware", Hardware).for_processes(processes)
    projection = Projection(hardware, processes, free_memory(hardware.torch_device(), processes))
    for line in check_lines(works, projection):
        print(line, flush=True)
    for misfit in projection.misfits:
        print(f"Will not fit: {misfit}")
    if projection.misfits:
        raise WorldloomError(f"{len(projection.misfits)} part(s) will not fit on this machine")
    print("Everything fits.")
