"""Train the world model of one arm and seed."""

from worldloom.data.store.folders import read_json
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured
from worldloom.prm.play import Play
from worldloom.recipes.prm import paths
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    play = Play.of(SequenceStore(paths.PLAY, "episodes"))
    curves = paths.CURVES / "train" / name
    training = Run(param("hardware", Hardware), training_seed(arm, seed), curves)
    system = configured("prm.arms", arm)
    settings = system.settings(read_json(paths.ARMS / f"{arm}.json"))
    system.make(settings, play, training).save(paths.MODELS / name, training.seen)


if __name__ == "__main__":
    run(main, distributed=[main])
