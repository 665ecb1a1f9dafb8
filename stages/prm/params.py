"""Check every param of the recipe, so that a mistake stops the run before any long stage."""

from worldloom.pipeline.params import PARAMS_FILE, read_yaml, validate
from worldloom.pipeline.stage import run
from worldloom.recipes.prm import paths
from worldloom.recipes.prm.params import PrmParams
from worldloom.store.folders import write_json


def main() -> None:
    validate(PrmParams, read_yaml(PARAMS_FILE)).hardware.resolved_precision()
    # Always the same bytes: it orders the stages without rerunning them.
    write_json(paths.DATA / "params_checked.json", True)


if __name__ == "__main__":
    run(main)
