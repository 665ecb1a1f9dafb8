"""Write the recipe's page."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.prm import paths, report
from worldloom.recipes.prm.results import OpenLoop
from worldloom.report.page import claims_part, write_page
from worldloom.report.training_data import seen_part


def main() -> None:
    seeds = param("prm.seeds", list[int])
    arms = list(param("prm.arms", dict))
    found = OpenLoop(paths.ROLLOUTS, arms, seeds)
    parts = [
        claims_part(paths.REPORTS),
        report.summary_part(found),
        report.latent_part(found),
        report.pixel_part(found),
        report.bound_part(found),
        report.strips_part(found, seeds[0]),
        seen_part({arm: paths.MODELS / f"{arm}-{seeds[0]}" for arm in arms}),
    ]
    write_page(paths.REPORTS / "index.html", "prm: PRM on Atari", param("preset", str), parts)


if __name__ == "__main__":
    run(main)
