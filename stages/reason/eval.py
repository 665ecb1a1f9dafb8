"""Score every arm and control on the test episodes, and judge the claims."""

from itertools import product
from pathlib import Path

import pandas as pd

from worldloom.cjepa.vqa_scores import GRADED_BY, count_right, submission, write_submission
from worldloom.params import param
from worldloom.recipes.reason import results as scoring
from worldloom.recipes.reason.paths import ARMS, CONTROLS, GRADES, QUESTIONS, REPORTS, ROLLOUTS, VQA
from worldloom.recipes.runs import main_arm, read_runs
from worldloom.stage import run
from worldloom.store.folders import read_json, staged, write_json, write_skipped
from worldloom.store.questions import read_questions, why_unusable


def _grade_answers(
    arms: list[str], seeds: list[int], submissions: Path
) -> dict[tuple[str, int], pd.DataFrame]:
    """Count the right answers and write the submissions, holding one run at a time."""
    asked, withheld = (
        read_questions(QUESTIONS, split, columns=GRADED_BY, compact=True)
        for split in ("test", "unanswered")
    )
    counts = {}
    for name, seed in product([*arms, *CONTROLS], seeds):
        given = read_runs(VQA, "answers.parquet", [name], [seed])
        counts[name, seed] = count_right(asked, given)
        if name in arms:
            scenes = submission(withheld if len(withheld) else asked, given)
            write_submission(submissions / f"{name}-{seed}.json", scenes)
    return counts


def main() -> None:
    arms, seeds = list(param("reason.arms", dict)), param("reason.seeds", list[int])
    arm, no_vqa = main_arm(arms, "cjepa"), why_unusable(QUESTIONS)
    with staged(REPORTS / "submissions") as folder:
        counts = {} if no_vqa else _grade_answers(arms, seeds, folder)
        if no_vqa:
            write_skipped(folder, no_vqa)
    errors, removals = (
        read_runs(ROLLOUTS, f"{table}.parquet", arms, seeds) for table in ("errors", "removals")
    )
    scored = ["episode", "influence", "distance", "collide"]
    influences = read_runs(ROLLOUTS, "influences.parquet", arms, seeds, columns=scored)
    results = scoring.results_table(errors, influences, removals, counts)
    claims = scoring.judge_claims(results, arm, no_vqa)
    grades = pd.read_parquet(
        GRADES / f"{read_json(ARMS / f'{arm}.json')['arm']['encoder']}.parquet"
    )
    results.to_parquet(REPORTS / "results.parquet", index=False)
    scoring.horizon_curves(errors, arm).to_csv(REPORTS / "horizon.csv")
    claims.write(REPORTS)
    write_json(REPORTS / "metrics.json", scoring.metrics(results, grades, arms))


if __name__ == "__main__":
    run(main)
