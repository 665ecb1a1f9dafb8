"""Resolve each arm. DVC retrains an arm only if its file changes, and not for its planner."""

from worldloom.data.store.controls import controls_of
from worldloom.data.store.folders import staged, write_json
from worldloom.data.store.manifests import digest
from worldloom.data.store.sequences import SequenceStore
from worldloom.encoders.config import SlotLayout
from worldloom.pipeline.params import param, read_params
from worldloom.pipeline.stage import run
from worldloom.recipes.plan import paths
from worldloom.recipes.plan.params import resolve_arm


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
