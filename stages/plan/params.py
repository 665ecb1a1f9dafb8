"""Check every param of the recipe, so that a mistake stops the run before any long stage."""

from pathlib import Path

from worldloom.data.store.folders import write_json
from worldloom.pipeline.imports import module_hashes
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import task_modules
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
        keys = params.plan.model_dump(include=set(TaskConfig.model_fields))
        code = module_hashes(task_modules(params.plan.model_dump()))
        write_json(TASK, keys | {"code": dict(sorted(code.items()))})


if __name__ == "__main__":
    run(main)
