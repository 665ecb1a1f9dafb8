"""Check every param of the recipe, so that a mistake stops the run before any long stage."""

from pathlib import Path

from worldloom.pipeline.params import PARAMS_FILE, read_yaml, validate
from worldloom.pipeline.stage import run
from worldloom.recipes.reason.params import ReasonParams
from worldloom.recipes.reason.paths import DATA, WORLD
from worldloom.recipes.shared import check_source
from worldloom.store.folders import write_json


def main() -> None:
    params = validate(ReasonParams, read_yaml(PARAMS_FILE))
    params.hardware.resolved_precision()
    if Path(params.reason.source) != WORLD:
        check_source("reason.source", params.reason.source)
    # Always the same bytes: it orders the stages without rerunning them.
    write_json(DATA / "params_checked.json", True)


if __name__ == "__main__":
    run(main)
