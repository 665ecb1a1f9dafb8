"""Train the predictor of one arm and seed."""

from worldloom.cjepa.arms import Arm
from worldloom.cjepa.train_predictor import train_predictor
from worldloom.params import param
from worldloom.recipes.reason.paths import ARMS, CURVES, PREDICTORS, SLOTS
from worldloom.stage import run
from worldloom.store.folders import read_json
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(name: str, seed: str) -> None:
    arm = Arm(**read_json(ARMS / f"{name}.json")["arm"])
    slots, hardware = SequenceStore(SLOTS / arm.encoder, "slots"), param("hardware", Hardware)
    predictor = train_predictor(arm, slots, hardware, int(seed), CURVES / f"train/{name}-{seed}")
    predictor.save(PREDICTORS / f"{name}-{seed}")


if __name__ == "__main__":
    run(main)
