"""Check every param of the recipe, so that a mistake stops the run before any long stage."""

from pathlib import Path

from worldloom.pipeline.stage import run
from worldloom.recipes.reason.params import ReasonParams
from worldloom.recipes.reason.paths import DATA, WORLD
from worldloom.recipes.shared import check_source, checking


def main() -> None:
    with checking(ReasonParams, DATA) as params:
        if Path(params.reason.source) != WORLD:
            check_source("reason.source", params.reason.source)


if __name__ == "__main__":
    run(main)
