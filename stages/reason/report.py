"""Write the recipe's page."""

import pandas as pd

from worldloom.params import param
from worldloom.recipes.reason import paths, report
from worldloom.recipes.reason.causal_report import causal_part
from worldloom.recipes.runs import main_arm, read_runs
from worldloom.report.page import claims_part, data_part, write_page
from worldloom.stage import run
from worldloom.store.folders import read_json
from worldloom.store.questions import why_unusable
from worldloom.store.sequences import SequenceStore


def main() -> None:
    names, seeds = list(param("reason.arms", dict)), param("reason.seeds", list[int])
    arms = {name: read_json(paths.ARMS / f"{name}.json")["arm"] for name in names}
    encoder = arms[main_arm(names, "cjepa")]["encoder"]
    episodes = SequenceStore(paths.EPISODES, "episodes")
    slots, count = SequenceStore(paths.SLOTS / encoder, "slots"), param("reason.report_videos", int)
    videos = report.slot_videos(paths.ENCODERS / encoder, episodes, slots, count)
    encoders = sorted({arm["encoder"] for arm in arms.values()})
    grades = {name: pd.read_parquet(paths.GRADES / f"{name}.parquet") for name in encoders}
    results = pd.read_parquet(paths.REPORTS / "results.parquet")
    edges = pd.read_parquet(
        paths.ROLLOUTS / f"{main_arm(names, 'cjepa')}-{seeds[0]}/influences.parquet"
    )
    parts = [
        claims_part(paths.REPORTS),
        report.slots_part(grades, videos),
        report.prediction_part(
            results, read_runs(paths.ROLLOUTS, "errors.parquet", names, seeds), arms
        ),
        causal_part(
            results, names, edges, episodes, SequenceStore(paths.TRUTH, "masks"), count // 2
        ),
        report.vqa_part(results, names, why_unusable(paths.QUESTIONS)),
        data_part(episodes),
    ]
    title = "reason: C-JEPA, then question answering"
    write_page(paths.REPORTS / "index.html", title, param("preset", str), parts)


if __name__ == "__main__":
    run(main)
