"""Join the recipes' claims on one page."""

from pathlib import Path

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.papers import read_papers
from worldloom.report.page import Part, claims_part, write_page

RECIPES = {
    "reason": "C-JEPA, then question answering",
    "plan": "C-JEPA, then planning",
    "cdlam": "CD-LAM, then FDCE",
    "prm": "PRM on Atari",
}


def main() -> None:
    claims = claims_part(
        *(Path("reports", recipe) for recipe in RECIPES), papers=read_papers().claims
    )
    links = {f"{recipe}: {about}": f"{recipe}/index.html" for recipe, about in RECIPES.items()}
    links |= {f"Study: {name}": f"studies/{name}/index.html" for name in param("studies", dict)}
    parts = [claims, Part("Reports", [], links=links)]
    write_page(Path("reports/index.html"), "worldloom", param("preset", str), parts)


if __name__ == "__main__":
    run(main)
