"""Check every param of the recipe, so that a mistake stops the run before any long stage."""

from pathlib import Path

from worldloom.pipeline.stage import run
from worldloom.recipes.plan.params import PlanParams
from worldloom.recipes.plan.paths import DATA, WORLD
from worldloom.recipes.shared import check_source, checking


def main() -> None:
    with checking(PlanParams, DATA) as params:
        if Path(params.plan.source) != WORLD:
            check_source("plan.source", params.plan.source)


if __name__ == "__main__":
    run(main)
