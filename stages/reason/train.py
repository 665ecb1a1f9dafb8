"""Train the predictor of one arm and seed."""

from worldloom.baselines.image_loss import train_with_image_loss
from worldloom.cjepa.training import train_predictor
from worldloom.data.store.folders import read_json, write_skipped
from worldloom.data.store.sequences import SequenceStore
from worldloom.encoders.savi import Savi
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
    training = Run(
        param("hardware", Hardware),
        training_seed(name, seed),
        paths.CURVES / f"train/{name}-{seed}",
    )
    if unusable := slots.details.get("unusable"):
        return write_skipped(paths.PREDICTORS / f"{name}-{seed}", unusable, training.curves)
    if arm.image_loss:
        episodes = SequenceStore(paths.EPISODES, "episodes")
        savi = Savi.load(paths.ENCODERS / arm.encoder)
        predictor = train_with_image_loss(arm, slots, episodes, savi, training)
    else:
        predictor = train_predictor(arm, slots, training)
    predictor.save(paths.PREDICTORS / f"{name}-{seed}", training.seen)


if __name__ == "__main__":
    run(main, distributed=[main])
