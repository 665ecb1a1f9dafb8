"""Score every arm and control on the test episodes, and judge the claims."""

import pandas as pd

from worldloom.cjepa.vqa_scores import GRADED_BY, submission
from worldloom.params import param
from worldloom.recipes.reason import results as scoring
from worldloom.recipes.reason.paths import ARMS, CONTROLS, GRADES, QUESTIONS, REPORTS, ROLLOUTS, VQA
from worldloom.recipes.runs import main_arm, read_runs
from worldloom.stage import run
from worldloom.store.folders import read_json, staged, write_json, write_skipped
from worldloom.store.questions import read_questions, why_unusable


def main() -> None:
    arms, seeds = list(param("reason.arms", dict)), param("reason.seeds", list[int])
    arm, no_vqa = main_arm(arms, "cjepa"), why_unusable(QUESTIONS)
    questions = read_questions(QUESTIONS, "test", "unanswered", columns=GRADED_BY)
    errors, influences, removals = (
        read_runs(ROLLOUTS, f"{table}.parquet", arms, seeds)
        for table in ("errors", "influences", "removals")
    )
    answers = None if no_vqa else read_runs(VQA, "answers.parquet", [*arms, *CONTROLS], seeds)
    results = scoring.results_table(errors, influences, removals, questions, answers)
    claims = scoring.judge_claims(results, arm, no_vqa)
    grades = pd.read_parquet(
        GRADES / f"{read_json(ARMS / f'{arm}.json')['arm']['encoder']}.parquet"
    )

    with staged(REPORTS / "submissions") as folder:
        if answers is None:
            write_skipped(folder, str(no_vqa))
        else:
            withheld = questions[questions.split == "unanswered"]
            for (name, seed), given in answers[answers.arm.isin(arms)].groupby(["arm", "seed"]):
                scenes = submission(withheld if len(withheld) else questions, given)
                write_json(folder / f"{name}-{seed}.json", scenes)
    results.to_parquet(REPORTS / "results.parquet", index=False)
    scoring.horizon_curves(errors, arm).to_csv(REPORTS / "horizon.csv")
    claims.write(REPORTS)
    write_json(REPORTS / "metrics.json", scoring.metrics(results, grades, arms))


if __name__ == "__main__":
    run(main)
