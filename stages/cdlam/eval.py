"""Join every arm's scores, and judge the claims."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.claims import judge_claims
from worldloom.recipes.cdlam.results import metrics, results_table, scored_arms
from worldloom.recipes.runs import main_arm, own_arms
from worldloom.store.folders import write_json
from worldloom.store.sequences import SequenceStore


def main() -> None:
    seeds = param("cdlam.seeds", list[int])
    arms = scored_arms(list(param("cdlam.arms", dict)), seeds)
    own = own_arms("cdlam")
    arm = main_arm(arms, "cdlam")
    results = results_table(SequenceStore(paths.CLIPS, "clips"), arms, seeds, own)
    judge_claims(results, arm, own).write(paths.REPORTS)
    results.to_parquet(paths.REPORTS / "results.parquet", index=False)
    write_json(paths.REPORTS / "metrics.json", metrics(results, arms, arm))


if __name__ == "__main__":
    run(main)
