"""Simulate the built-in collision world."""

from pathlib import Path

from worldloom.data.store.folders import staged, write_skipped
from worldloom.data.worlds.collisions.dataset import WorldConfig, write_world
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.reason.paths import WORLD


def main() -> None:
    with staged(WORLD) as folder:
        if Path(param("reason.source", str)) == WORLD:
            write_world(folder, param("reason.world", WorldConfig), param("seed", int))
        else:
            write_skipped(folder, "reason.source names other data.")


if __name__ == "__main__":
    run(main)
