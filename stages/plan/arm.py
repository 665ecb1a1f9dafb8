"""Resolve each arm. DVC retrains an arm only if its file changes."""

from worldloom.cjepa.arms import ActionArm
from worldloom.params import param, resolve_arm
from worldloom.recipes.plan import paths
from worldloom.stage import run
from worldloom.store.folders import digest, staged, write_json


def main() -> None:
    defaults = {
        "encoder": param("plan.encoder", str),
        "mask": param("mask", dict),
        "predictor": param("plan.predictor", dict),
        "train": param("plan.train", dict),
    }
    with staged(paths.ARMS) as folder:
        for name, overrides in param("plan.arms", dict).items():
            arm = resolve_arm(ActionArm, defaults, overrides, f"plan.arms.{name}")
            write_json(
                folder / f"{name}.json",
                {"arm": arm.model_dump(), "slots": digest(paths.SLOTS / arm.encoder)},
            )


if __name__ == "__main__":
    run(main)
