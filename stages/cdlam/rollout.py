"""Generate the test clips with one arm's world models."""

import numpy as np
import torch

from worldloom.cdlam.acwm import Acwm
from worldloom.cdlam.bridge import load_bridge
from worldloom.cdlam.rollouts import Driver, write_rollouts
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.arms import is_own, own_model
from worldloom.store.folders import (
    read_json,
    why_skipped,
    write_skipped,
)
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.hardware import Hardware


def _trained(
    arm: str, name: str, has_commands: bool, device: torch.device
) -> dict[tuple[int, int | None], Driver]:
    drivers: dict[tuple[int, int | None], Driver] = {}
    if not why_skipped(paths.LATENTS / name):
        drivers[2, None] = Acwm.load(paths.ACWMS / name).to(device), "latents", torch.from_numpy
    if has_commands:
        bridge = load_bridge(paths.BRIDGES / name / "model")
        for steps in (None, *read_json(paths.ARMS / arm / "curve.json")):
            checkpoint = paths.ADAPTED / name / ("" if steps is None else f"after_{steps}")
            drivers[3, steps] = Acwm.load(checkpoint).to(device), "commands", bridge
    return drivers


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    videos = SequenceStore(paths.VIDEOS, "episodes")
    hardware = param("hardware", Hardware)
    has_commands = bool(videos.details["robot"])
    if not why_skipped(paths.LATENTS / name):
        data = Joined(videos, SequenceStore(paths.LATENTS / name, "latents"))
    elif has_commands:
        data = Joined(videos)
    else:
        return write_skipped(paths.ROLLOUTS / name, paths.NO_COMMANDS)
    drivers: dict[tuple[int, int | None], Driver]
    if is_own(arm):
        drivers = {(3, None): (own_model(arm), "commands", np.asarray)}
    else:
        drivers = _trained(arm, name, has_commands, hardware.torch_device())
    with hardware.autocast():
        write_rollouts(drivers, data, SequenceStore(paths.CLIPS, "clips"), paths.ROLLOUTS / name)


if __name__ == "__main__":
    run(main)
