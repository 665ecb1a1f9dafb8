"""Resolve each arm. DVC retrains an arm only if its file changes."""

from worldloom.pipeline.params import param, resolve_arm
from worldloom.pipeline.stage import run
from worldloom.prm.config import Arm
from worldloom.recipes.prm import paths
from worldloom.store.folders import staged, write_json


def main() -> None:
    defaults = {
        "model": param("prm.model", dict),
        "rssm": param("prm.rssm", dict),
        "train": param("prm.train", dict),
        "refit": param("prm.refit", object),
    }
    with staged(paths.ARMS) as folder:
        for name, overrides in param("prm.arms", dict).items():
            write_json(
                folder / f"{name}.json",
                resolve_arm(Arm, defaults, overrides, f"prm.arms.{name}").model_dump(),
            )


if __name__ == "__main__":
    run(main)
