"""Simulate the built-in tabletop world."""

from pathlib import Path

from worldloom.data.store.folders import staged, write_skipped
from worldloom.data.worlds.tabletop.dataset import TabletopConfig, write_tabletop
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths


def main() -> None:
    with staged(paths.WORLD) as folder:
        if any(
            Path(source).parent == paths.WORLD for source in param("cdlam.sources", dict).values()
        ):
            write_tabletop(folder, param("cdlam.world", TabletopConfig), param("seed", int))
        else:
            write_skipped(folder, "cdlam.sources names other data.")


if __name__ == "__main__":
    run(main)
