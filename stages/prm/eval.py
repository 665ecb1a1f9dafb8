"""Join every arm's scores, and judge the claims."""

from worldloom.data.store.folders import write_json
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.origins import record_origin
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.prm.config import OpenLoopConfig
from worldloom.recipes.papers import write_claims
from worldloom.recipes.prm import paths
from worldloom.recipes.prm.claims import judge_claims
from worldloom.recipes.prm.new_games import STARTS, NewGames
from worldloom.recipes.prm.results import (
    DEFINITIONS,
    OpenLoop,
    is_paper_data,
    metrics,
    settings_used,
)
from worldloom.recipes.runs import own_arms, systems_of_ours


def main() -> None:
    found = OpenLoop(paths.ROLLOUTS, list(param("prm.arms", dict)), param("prm.seeds", list[int]))
    claims = judge_claims(found, own_arms("prm"))
    figures = metrics(found)
    if new := NewGames.read(paths.ADAPTED, found.arms, found.seeds).get(found.main):
        new.add_claim(claims)
        figures["episodes_needed"] = {start: new.episodes_needed(start) for start in STARTS}
    play = SequenceStore(paths.PLAY, "episodes")
    goals, config = SequenceStore(paths.GOALS, "goals"), param("prm.eval", OpenLoopConfig)
    used = settings_used(play, goals, config, found.arms, found.seeds)
    on_atari = is_paper_data(play)
    write_claims(claims, "prm", systems_of_ours("prm"), on_atari)
    found.write_results(
        paths.REPORTS / "results.parquet",
        lambda rows: DEFINITIONS.attrs(rows, used, on_atari, claims.ours),
    )
    known = found.steps(found.main, "mse", "step", "condition", group="known")
    known.pivot_table("mse", "step", "condition").to_csv(paths.REPORTS / "horizon.csv")
    write_json(paths.REPORTS / "metrics.json", figures)
    record_origin("prm")


if __name__ == "__main__":
    run(main)
