"""Resolve each arm, with digests of what it reads from its encoder."""

from worldloom.data.store.folders import staged, write_json
from worldloom.data.store.manifests import digest
from worldloom.data.store.sequences import SequenceStore
from worldloom.encoders.config import SlotLayout
from worldloom.pipeline.params import param, read_params
from worldloom.pipeline.stage import run
from worldloom.recipes.reason import paths
from worldloom.recipes.reason.params import resolve_arm


def _layout(encoder: str) -> SlotLayout:
    return SlotLayout.of(SequenceStore(paths.SLOTS / encoder, "slots"))


def main() -> None:
    with staged(paths.ARMS) as folder:
        for name in param("reason.arms", dict):
            arm = resolve_arm(read_params(), name, _layout)
            resolved = {"arm": arm.model_dump(), "slots": digest(paths.SLOTS / arm.encoder)}
            write_json(folder / f"{name}.json", resolved)
            tested_with = [digest(kind / arm.encoder) for kind in (paths.OBJECTS, paths.PROBES)]
            write_json(folder / f"{name}.test.json", tested_with)


if __name__ == "__main__":
    run(main)
