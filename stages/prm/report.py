"""Write the recipe's page."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured
from worldloom.recipes.pages import seen_part, write_report
from worldloom.recipes.prm import paths, report, state_report
from worldloom.recipes.prm.new_games import NewGames
from worldloom.recipes.prm.results import OpenLoop


def main() -> None:
    seeds = param("prm.seeds", list[int])
    arms = list(param("prm.arms", dict))
    found = OpenLoop(paths.ROLLOUTS, arms, seeds)
    adapted = NewGames.read(paths.ADAPTED, arms, seeds)
    strips = report.strips_part(found, seeds[0])
    drawn = state_report.positions_part(found, seeds[0])
    parts = [
        report.models_part(found, {arm: configured("prm.arms", arm).name for arm in arms}),
        *state_report.score_parts(found),
        *state_report.steering_parts(found),
        report.summary_part(found),
        *(report.new_games_part(new, arm) for arm, new in adapted.items()),
        report.latent_part(found),
        report.pixel_part(found),
        report.bound_part(found),
        drawn,
        strips,
        seen_part({arm: paths.MODELS / f"{arm}-{seeds[0]}" for arm in arms}),
    ]
    best = drawn if drawn.figures else strips
    write_report(paths.REPORTS, "prm: latent dynamics of games", param("preset", str), parts, best)


if __name__ == "__main__":
    run(main)
