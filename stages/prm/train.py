"""Train the world model of one arm and seed."""

from worldloom.data.store.folders import read_json
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured
from worldloom.recipes.prm import paths
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    play = SequenceStore(paths.PLAY, "episodes")
    where = Run(
        param("hardware", Hardware), training_seed(arm, seed), paths.CURVES / "train" / name
    )
    system = configured("prm.arms", arm)
    settings = system.settings(read_json(paths.ARMS / f"{arm}.json"))
    system.make(settings, play, where).save(paths.MODELS / name, where.seen)


if __name__ == "__main__":
    run(main, distributed=[main])
