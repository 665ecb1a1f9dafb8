"""Collect scripted play in gym-pusht."""

from pathlib import Path

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.plan import paths
from worldloom.store.folders import staged, write_skipped
from worldloom.worlds.pusht.dataset import PushTConfig, write_pusht


def main() -> None:
    with staged(paths.WORLD) as folder:
        if Path(param("plan.source", str)) == paths.WORLD:
            write_pusht(folder, param("plan.world", PushTConfig), param("seed", int))
        else:
            write_skipped(folder, "plan.source names other data.")


if __name__ == "__main__":
    run(main)
