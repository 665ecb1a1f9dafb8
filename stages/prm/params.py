"""Check every param of the recipe, so that a mistake stops the run before any long stage."""

from worldloom.params import PARAMS_FILE, read_yaml, validate
from worldloom.recipes.prm import paths
from worldloom.recipes.prm.params import PrmParams
from worldloom.stage import run
from worldloom.store.folders import write_json


def main() -> None:
    validate(PrmParams, read_yaml(PARAMS_FILE)).hardware.resolved_precision()
    # Always the same bytes: it orders the stages without rerunning them.
    write_json(paths.DATA / "params_checked.json", True)


if __name__ == "__main__":
    run(main)
