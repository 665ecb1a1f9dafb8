"""Resolve each arm. DVC retrains an arm only if its file changes, and not for its planner."""

from worldloom.pipeline.params import param, resolve_arm
from worldloom.pipeline.stage import run
from worldloom.recipes.plan import paths
from worldloom.recipes.plan.arms import PlanningArm
from worldloom.store.folders import digest, staged, write_json


def main() -> None:
    defaults = {
        "encoder": param("plan.encoder", str),
        "mask": param("mask", dict),
        "predictor": param("plan.predictor", dict),
        "train": param("plan.train", dict),
        "planner": param("plan.planner", dict),
    }
    with staged(paths.ARMS) as folder:
        for name, overrides in param("plan.arms", dict).items():
            arm = resolve_arm(PlanningArm, defaults, overrides, f"plan.arms.{name}")
            write_json(folder / f"{name}.planner.json", arm.planner.model_dump())
            write_json(
                folder / f"{name}.json",
                {
                    "arm": arm.model_dump(exclude={"planner"}),
                    "slots": digest(paths.SLOTS / arm.encoder),
                },
            )


if __name__ == "__main__":
    run(main)
