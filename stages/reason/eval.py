"""Score every arm and control on the test episodes, and judge the claims."""

import pandas as pd

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.reason import results as scoring
from worldloom.recipes.reason.claims import judge_claims
from worldloom.recipes.reason.paths import GRADES, REPORTS
from worldloom.recipes.reason.runs import Runs
from worldloom.store.folders import staged, write_json, write_skipped


def main() -> None:
    runs = Runs.read(list(param("reason.arms", dict)), param("reason.seeds", list[int]))
    with staged(REPORTS / "submissions") as folder:
        counts = scoring.grade_answers(runs, folder)
        if runs.no_vqa:
            write_skipped(folder, runs.no_vqa)
    errors = runs.rollouts("errors")
    results = scoring.results_table(
        errors,
        runs.rollouts("influences", columns=["episode", "influence", "distance", "collide"]),
        [runs.rollouts("removals"), runs.rollouts("pixels")],
        counts,
    )
    grades = pd.read_parquet(GRADES / f"{runs.arms[runs.main]['encoder']}.parquet")
    results.to_parquet(REPORTS / "results.parquet", index=False)
    scoring.horizon_curves(errors, runs.main).to_csv(REPORTS / "horizon.csv")
    judge_claims(results, runs.main, runs.no_vqa, runs.by_programs, runs.own).write(REPORTS)
    write_json(REPORTS / "metrics.json", scoring.metrics(results, grades, list(runs.arms)))


if __name__ == "__main__":
    run(main)
