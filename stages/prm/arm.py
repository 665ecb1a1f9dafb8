"""Resolve each arm. DVC retrains an arm only if its file changes, and not for its `adapt`."""

from worldloom.data.store.folders import staged, write_json
from worldloom.pipeline.params import param, read_params
from worldloom.pipeline.stage import run
from worldloom.recipes.prm import paths
from worldloom.recipes.prm.params import resolve_arm


def main() -> None:
    with staged(paths.ARMS) as folder:
        for name in param("prm.arms", dict):
            arm = resolve_arm(read_params(), name)
            write_json(folder / f"{name}.json", arm.model_dump(exclude={"adapt"}))
            write_json(folder / f"{name}.adapt.json", arm.model_dump()["adapt"])


if __name__ == "__main__":
    run(main)
