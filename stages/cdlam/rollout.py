"""Generate the test clips with one arm's world models."""

import torch

from worldloom.cdlam.acwm import Acwm
from worldloom.cdlam.bridge import Bridge
from worldloom.cdlam.rollouts import Driver, write_rollouts
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.store.folders import read_json
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.hardware import Hardware


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    videos = SequenceStore(paths.VIDEOS, "episodes")
    data = Joined(videos, SequenceStore(paths.LATENTS / name, "latents"))
    hardware = param("hardware", Hardware)
    device = hardware.torch_device()
    drivers: dict[tuple[int, int | None], Driver] = {
        (2, None): (Acwm.load(paths.ACWMS / name).to(device), "latents", torch.from_numpy)
    }
    if videos.details["robot"]:
        bridge = Bridge.load(paths.BRIDGES / name / "model")
        for steps in (None, *read_json(paths.ARMS / arm / "curve.json")):
            checkpoint = paths.ADAPTED / name / ("" if steps is None else f"after_{steps}")
            drivers[3, steps] = Acwm.load(checkpoint).to(device), "commands", bridge
    with hardware.autocast():
        write_rollouts(drivers, data, SequenceStore(paths.CLIPS, "clips"), paths.ROLLOUTS / name)


if __name__ == "__main__":
    run(main)
