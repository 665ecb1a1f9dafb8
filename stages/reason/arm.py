"""Resolve one arm. DVC reruns only what reads a file that changes here."""

from worldloom.pipeline.params import PARAMS_FILE, read_yaml
from worldloom.pipeline.stage import run
from worldloom.recipes.reason import paths
from worldloom.recipes.reason.arms import resolve_arm
from worldloom.slots.layout import SlotLayout
from worldloom.store.folders import write_json
from worldloom.store.manifests import digest
from worldloom.store.sequences import SequenceStore


def _layout(encoder: str) -> SlotLayout:
    return SlotLayout.of(SequenceStore(paths.SLOTS / encoder, "slots"))


def main(name: str) -> None:
    arm = resolve_arm(read_yaml(PARAMS_FILE), name, _layout)
    resolved = {"arm": arm.model_dump(), "slots": digest(paths.SLOTS / arm.encoder)}
    write_json(paths.ARMS / f"{name}.json", resolved)
    for folder in (paths.OBJECTS, paths.PROBES):
        write_json(paths.INPUTS / name / f"{folder.name}.json", digest(folder / arm.encoder))


if __name__ == "__main__":
    run(main)
