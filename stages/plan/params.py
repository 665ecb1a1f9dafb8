"""Check every param of the recipe, so that a mistake stops the run before any long stage."""

from pathlib import Path

from worldloom.pipeline.params import PARAMS_FILE, read_yaml, validate
from worldloom.pipeline.stage import run
from worldloom.recipes.plan import paths
from worldloom.recipes.plan.params import PlanParams
from worldloom.recipes.shared import check_source
from worldloom.store.folders import write_json


def main() -> None:
    params = validate(PlanParams, read_yaml(PARAMS_FILE))
    params.hardware.resolved_precision()
    if Path(params.plan.source) != paths.WORLD:
        check_source("plan.source", params.plan.source)
    # Always the same bytes: it orders the stages without rerunning them.
    write_json(paths.DATA / "params_checked.json", True)


if __name__ == "__main__":
    run(main)
