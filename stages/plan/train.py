"""Train the predictor of one arm and seed."""

from worldloom.cjepa.training import train_action_predictor
from worldloom.data.store.folders import read_json, write_skipped
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured
from worldloom.recipes.plan import paths
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(name: str, seed: str) -> None:
    system = configured("plan.arms", name)
    arm = system.settings(read_json(paths.ARMS / f"{name}.json")["arm"])
    slots = SequenceStore(paths.SLOTS / arm.encoder, "slots")
    controls = SequenceStore(paths.CONTROLS, "controls")
    training = Run(
        param("hardware", Hardware),
        training_seed(name, seed),
        paths.CURVES / f"train/{name}-{seed}",
    )
    if not system.has_model:
        return write_skipped(
            paths.PREDICTORS / f"{name}-{seed}", "It has no model.", training.curves
        )
    predictor = train_action_predictor(arm, slots, controls, training)
    predictor.save(paths.PREDICTORS / f"{name}-{seed}", training.seen)


if __name__ == "__main__":
    run(main, distributed=[main])
