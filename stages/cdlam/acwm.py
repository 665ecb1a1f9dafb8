"""Stage 2: go on training the world model, on one arm's latents."""

from worldloom.cdlam.acwm import Acwm
from worldloom.cdlam.training import train_acwm
from worldloom.params import param
from worldloom.recipes.cdlam import paths
from worldloom.stage import run
from worldloom.store.folders import read_json
from worldloom.store.sequences import Joined, SequenceStore
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run, TrainConfig


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    videos = SequenceStore(paths.VIDEOS, "episodes")
    data = Joined(videos, SequenceStore(paths.LATENTS / name, "latents"))
    acwm, config = (
        Acwm.load(paths.PRETRAINED / seed / "acwm"),
        TrainConfig(**read_json(paths.ARMS / arm / "acwm.json")),
    )
    train_acwm(
        acwm,
        data,
        config,
        Run(param("hardware", Hardware), int(seed), paths.CURVES / "acwm" / name),
    )
    acwm.save(paths.ACWMS / name)


if __name__ == "__main__":
    run(main)
