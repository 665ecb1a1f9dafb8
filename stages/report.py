"""Join the recipes' findings on one page."""

from pathlib import Path

from worldloom.pipeline.graph import recipes_in
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.pages import write_index

TITLES = {
    "reason": "predicting objects, then question answering",
    "plan": "predicting objects, then planning",
    "cdlam": "latent actions, then FDCE",
    "prm": "latent dynamics of games",
}


def main() -> None:
    recipes = {recipe: TITLES[recipe] for recipe in recipes_in()}
    write_index(Path("reports"), param("preset", str), recipes, param("studies", dict))


if __name__ == "__main__":
    run(main)
