"""Try scripted policies in the simulator, and in one arm's world model."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from worldloom.cdlam.acwm import Acwm
from worldloom.cdlam.bridge import load_bridge
from worldloom.cdlam.policy_ranking import policy_outcomes
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.arms import is_own, own_model
from worldloom.sources.actions.kinds import MOVES
from worldloom.store.folders import staged, write_skipped
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware
from worldloom.worlds.tabletop.dataset import TabletopConfig


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    hardware = param("hardware", Hardware)
    world = param("cdlam.world", TabletopConfig)
    videos = SequenceStore(paths.VIDEOS, "episodes")
    scenes = param("cdlam.eval.policy_scenes", int)
    robot = videos.details["robot"]
    simulated = (
        Path(param("cdlam.sources", dict).get(robot, "")) == paths.WORLD / "robot"
        and not {"state", *MOVES} & set(videos.details["kinds"])  # the policies give changes
        and not videos.details["delay"]
        and all(
            abs(row["fps"] / world.fps - 1) < 0.01
            for row in videos.records
            if row["source"] == robot
        )
    )
    with staged(paths.POLICIES / name) as folder, hardware.autocast():
        if not (simulated and scenes):
            return write_skipped(folder, paths.NO_POLICIES)
        bridge: Callable
        if is_own(arm):
            model, bridge = own_model(arm), np.asarray
        else:
            model = Acwm.load(paths.ADAPTED / name).to(hardware.torch_device())
            bridge = load_bridge(paths.BRIDGES / name / "model")
        size = tuple(videos.details["size"])
        frames = param("cdlam.eval.frames", int)
        outcomes = policy_outcomes(model, bridge, world, size, scenes, frames, param("seed", int))
        outcomes.to_parquet(folder / "outcomes.parquet", index=False)


if __name__ == "__main__":
    run(main)
