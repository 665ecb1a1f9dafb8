"""Resolve each arm. DVC retrains an arm only if its file changes, and not for its planner."""

from worldloom.pipeline.params import param, read_params
from worldloom.pipeline.stage import run
from worldloom.recipes.plan import paths
from worldloom.recipes.plan.arms import resolve_arm
from worldloom.slots.layout import SlotLayout
from worldloom.store.controls import controls_of
from worldloom.store.folders import staged, write_json
from worldloom.store.manifests import digest
from worldloom.store.sequences import SequenceStore


def _layout(encoder: str) -> SlotLayout:
    return SlotLayout.of(SequenceStore(paths.SLOTS / encoder, "slots"))


def main() -> None:
    controls = controls_of(SequenceStore(paths.CONTROLS, "controls"))
    with staged(paths.ARMS) as folder:
        for name in param("plan.arms", dict):
            arm, planner = resolve_arm(read_params(), name, _layout, controls)
            resolved = {"arm": arm.model_dump(), "slots": digest(paths.SLOTS / arm.encoder)}
            write_json(folder / f"{name}.json", resolved)
            write_json(folder / f"{name}.planner.json", planner.model_dump())


if __name__ == "__main__":
    run(main)
