"""Check every param of the recipe, so that a mistake stops the run before any long stage."""

from pathlib import Path

from worldloom.data.store.folders import write_json
from worldloom.pipeline.stage import run
from worldloom.planning.config import TaskConfig
from worldloom.planning.tasks import refusing
from worldloom.recipes.plan.params import PlanParams
from worldloom.recipes.plan.paths import DATA, TASK, WORLD
from worldloom.recipes.shared import check_source, checking


def main() -> None:
    with checking(PlanParams, DATA) as params:
        if Path(params.plan.source) != WORLD:
            check_source("plan.source", params.plan.source)
        with refusing(params.plan):
            params.task.check(params.plan.world)
        write_json(TASK, params.plan.model_dump(include=set(TaskConfig.model_fields)))


if __name__ == "__main__":
    run(main)
