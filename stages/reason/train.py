"""Train the predictor of one arm and seed."""

from worldloom.cjepa.training import train_predictor
from worldloom.data.store.folders import read_json, write_skipped
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured
from worldloom.recipes.reason import paths
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(name: str, seed: str) -> None:
    arm = configured("reason.arms", name).settings(read_json(paths.ARMS / f"{name}.json")["arm"])
    slots = SequenceStore(paths.SLOTS / arm.encoder, "slots")
    where = Run(
        param("hardware", Hardware),
        training_seed(name, seed),
        paths.CURVES / f"train/{name}-{seed}",
    )
    if unusable := slots.details.get("unusable"):
        return write_skipped(paths.PREDICTORS / f"{name}-{seed}", unusable, where.curves)
    predictor = train_predictor(arm, slots, where, paths.EPISODES, paths.ENCODERS / arm.encoder)
    predictor.save(paths.PREDICTORS / f"{name}-{seed}", where.seen)


if __name__ == "__main__":
    run(main, distributed=[main])
