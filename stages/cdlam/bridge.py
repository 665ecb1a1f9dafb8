"""Stage 3: fit the bridge from the robot's commands to one arm's latents."""

import pandas as pd

from worldloom.cdlam.config import BridgeTraining
from worldloom.cdlam.few_labels import few_label_scores
from worldloom.cdlam.train_bridge import explained_variance, fit_true_commands, train_bridge
from worldloom.pipeline.params import param
from worldloom.pipeline.seeds import training_seed
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.arms import skipped_as_own
from worldloom.store.folders import read_json, staged, why_skipped, write_no_curves, write_skipped
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    if skipped_as_own(arm, paths.BRIDGES / name, paths.CURVES / "bridge" / name):
        return
    videos = SequenceStore(paths.VIDEOS, "episodes")
    where = Run(
        param("hardware", Hardware), training_seed(arm, seed), paths.CURVES / "bridge" / name
    )
    config = BridgeTraining(**read_json(paths.ARMS / arm / "bridge.json"))
    with staged(paths.BRIDGES / name) as folder:
        if not videos.details["robot"]:
            return write_skipped(folder, paths.NO_STAGE_3, where.curves)
        if why_skipped(paths.LATENTS / name):
            write_no_curves(where.curves)
            data = Joined(videos, SequenceStore(paths.PRETRAINED / seed / "latents", "latents"))
            return fit_true_commands(data, config).save(folder / "model")
        data = Joined(videos, SequenceStore(paths.LATENTS / name, "latents"))
        bridge = train_bridge(data, config, where)
        bridge.save(folder / "model")
        fit = explained_variance(bridge, data)
        fit |= few_label_scores(data, config.few_labels, config.model.context or 0, where.seed)
        table = pd.DataFrame({"episode": data.having("commands", "test"), **fit})
        table.to_parquet(folder / "fit.parquet")


if __name__ == "__main__":
    run(main)
