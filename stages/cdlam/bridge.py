"""Stage 3: fit the bridge from the robot's commands to one arm's latents."""

import pandas as pd

from worldloom.cdlam.config import BridgeTraining
from worldloom.cdlam.train_bridge import explained_variance, train_bridge
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.arms import skipped_as_own
from worldloom.store.folders import read_json, staged, write_skipped
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    if skipped_as_own(arm, paths.BRIDGES / name, paths.CURVES / "bridge" / name):
        return
    videos = SequenceStore(paths.VIDEOS, "episodes")
    data = Joined(videos, SequenceStore(paths.LATENTS / name, "latents"))
    where = Run(param("hardware", Hardware), int(seed), paths.CURVES / "bridge" / name)
    with staged(paths.BRIDGES / name) as folder:
        if not videos.details["robot"]:
            return write_skipped(folder, paths.NO_STAGE_3, where.curves)
        bridge = train_bridge(
            data, BridgeTraining(**read_json(paths.ARMS / arm / "bridge.json")), where
        )
        bridge.save(folder / "model")
        fit = {"episode": data.having("commands", "test"), **explained_variance(bridge, data)}
        pd.DataFrame(fit).to_parquet(folder / "fit.parquet")


if __name__ == "__main__":
    run(main)
