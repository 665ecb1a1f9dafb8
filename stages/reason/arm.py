"""Resolve one arm. DVC retrains the arm only if the file written here changes."""

from worldloom.cjepa.arms import SlotArm
from worldloom.pipeline.params import param, resolve_arm
from worldloom.pipeline.stage import run
from worldloom.recipes.reason.paths import ARMS, SLOTS
from worldloom.store.folders import digest, write_json
from worldloom.store.sequences import SequenceStore


def main(name: str) -> None:
    defaults = {
        "encoder": param("reason.encoder", str),
        "mask": param("mask", dict),
        "predictor": param("reason.predictor", dict),
        "train": param("reason.train", dict),
    }
    overrides = param(f"reason.arms.{name}", dict)
    arm = resolve_arm(SlotArm, defaults, overrides, f"reason.arms.{name}")
    slots = SequenceStore(SLOTS / arm.encoder, "slots")
    if slots.records:
        arm.require_slots(name, slots.sequence(slots.names()[0], "slots").shape[1])
    write_json(
        ARMS / f"{name}.json", {"arm": arm.model_dump(), "slots": digest(SLOTS / arm.encoder)}
    )


if __name__ == "__main__":
    run(main)
