"""Check every param of the recipe, so that a mistake stops the run before any long stage."""

from worldloom.pipeline.params import BUILT_IN
from worldloom.pipeline.stage import run
from worldloom.recipes.prm.params import PrmParams
from worldloom.recipes.prm.paths import DATA
from worldloom.recipes.shared import check_source, checking


def main() -> None:
    with checking(PrmParams, DATA) as params:
        if params.prm.source != BUILT_IN:
            check_source("prm.source", params.prm.source)


if __name__ == "__main__":
    run(main)
