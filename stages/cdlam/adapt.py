"""Stage 3: adapt the world model to the robot's commands, through the frozen bridge."""

from worldloom.cdlam.acwm import Acwm
from worldloom.cdlam.bridge import Bridge
from worldloom.cdlam.training import adapt_acwm
from worldloom.params import param
from worldloom.recipes.cdlam import paths
from worldloom.stage import run
from worldloom.store.folders import read_json, write_skipped
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run, TrainConfig


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    videos = SequenceStore(paths.VIDEOS, "episodes")
    where = Run(param("hardware", Hardware), int(seed), paths.CURVES / "adapt" / name)
    if not videos.details["robot"]:
        return write_skipped(paths.ADAPTED / name, paths.NO_STAGE_3, where.curves)
    acwm, bridge = Acwm.load(paths.ACWMS / name), Bridge.load(paths.BRIDGES / name / "model")
    adapt_acwm(
        acwm,
        bridge,
        Joined(videos),
        TrainConfig(**read_json(paths.ARMS / arm / "adapt.json")),
        where,
    )
    acwm.save(paths.ADAPTED / name)


if __name__ == "__main__":
    run(main)
