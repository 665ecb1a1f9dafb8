"""Check every param of the recipe, so that a mistake stops the run before any long stage."""

from pathlib import Path

from worldloom.cdlam.scoring import load_lpips
from worldloom.pipeline.params import PARAMS_FILE, read_yaml, validate
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.params import CdlamParams
from worldloom.recipes.shared import check_source
from worldloom.store.folders import write_json


def main() -> None:
    params = validate(CdlamParams, read_yaml(PARAMS_FILE))
    params.hardware.resolved_precision()
    if params.cdlam.eval.lpips:
        load_lpips()
    for name, source in params.cdlam.sources.items():
        if Path(source).parent != paths.WORLD:
            check_source(f"cdlam.sources.{name}", source)
    # Always the same bytes: it orders the stages without rerunning them.
    write_json(paths.DATA / "params_checked.json", True)


if __name__ == "__main__":
    run(main)
