"""Write the recipe's page."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.prm import paths, report
from worldloom.recipes.prm.results import OpenLoop
from worldloom.report.page import claims_part, write_page


def main() -> None:
    seeds = param("prm.seeds", list[int])
    found = OpenLoop(paths.ROLLOUTS, list(param("prm.arms", dict)), seeds)
    parts = [
        claims_part(paths.REPORTS),
        report.summary_part(found),
        report.latent_part(found),
        report.pixel_part(found),
        report.bound_part(found),
        report.strips_part(found, seeds[0]),
    ]
    write_page(paths.REPORTS / "index.html", "prm: PRM on Atari", param("preset", str), parts)


if __name__ == "__main__":
    run(main)
