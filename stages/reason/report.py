"""Write the recipe's page."""

import pandas as pd

from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.pages import seen_part, write_report
from worldloom.recipes.reason import paths, report
from worldloom.recipes.reason.report import causal_part, encoder_with_masks
from worldloom.recipes.reason.rollout_videos import RolloutVideos
from worldloom.recipes.reason.runs import Runs
from worldloom.report.page import data_part


def main() -> None:
    runs = Runs.read(list(param("reason.arms", dict)), param("reason.seeds", list[int]))
    encoder, first_run = runs.arms[runs.main]["encoder"], f"{runs.main}-{runs.seeds[0]}"
    episodes = SequenceStore(paths.EPISODES, "episodes")
    slots = SequenceStore(paths.SLOTS / encoder, "slots")
    count = param("reason.report_videos", int)
    encoders = sorted({arm["encoder"] for arm in runs.arms.values()})
    grades = {name: pd.read_parquet(paths.GRADES / f"{name}.parquet") for name in encoders}
    results = pd.read_parquet(paths.REPORTS / "results.parquet")
    edges = pd.read_parquet(paths.ROLLOUTS / first_run / "influences.parquet")
    truth = SequenceStore(paths.TRUTH, "masks")
    masking = encoder_with_masks(encoder)
    videos = RolloutVideos(runs, masking, episodes)
    checkpoints = {f"encoder {name}": paths.ENCODERS / name for name in encoders}
    for arm in runs.arms:
        checkpoints[arm] = paths.PREDICTORS / f"{arm}-{runs.seeds[0]}"
        checkpoints[f"{arm}'s ALOE"] = paths.VQA / f"{arm}-{runs.seeds[0]}/model"
    best = report.prediction_part(results, runs, videos.futures(count))
    parts = [
        report.slots_part(grades, report.slot_videos(masking, episodes, slots, count)),
        best,
        causal_part(
            results, list(runs.arms), edges, episodes, truth, count // 2, videos.removals(count)
        ),
        report.vqa_part(results, runs),
        seen_part(checkpoints),
        data_part(episodes),
    ]
    title = "reason: predicting objects, then question answering"
    write_report(paths.REPORTS, title, param("preset", str), parts, best)


if __name__ == "__main__":
    run(main)
