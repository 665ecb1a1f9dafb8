"""Collect play in the task."""

from pathlib import Path

from worldloom.data.store.folders import staged, write_skipped
from worldloom.data.worlds.play import PlayConfig
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.planning.tasks import configured_task
from worldloom.recipes.plan import paths


def main() -> None:
    with staged(paths.WORLD) as folder:
        if Path(param("plan.source", str)) == paths.WORLD:
            configured_task().collect(folder, param("plan.world", PlayConfig), param("seed", int))
        else:
            write_skipped(folder, "plan.source names other data.")


if __name__ == "__main__":
    run(main)
