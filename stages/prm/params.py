"""Check every param of the recipe, so that a mistake stops the run before any long stage."""

from worldloom.pipeline.stage import run
from worldloom.recipes.prm.params import PrmParams
from worldloom.recipes.prm.paths import DATA
from worldloom.recipes.shared import checking


def main() -> None:
    with checking(PrmParams, DATA):
        pass


if __name__ == "__main__":
    run(main)
