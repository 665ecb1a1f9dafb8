"""From the params to a task."""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from worldloom.data.worlds.play import run_headless
from worldloom.pipeline import resume
from worldloom.pipeline.errors import WorldloomError
from worldloom.pipeline.params import PARAMS_FILE, machine_param, validate
from worldloom.pipeline.plugins import OwnClass
from worldloom.pipeline.systems import OWN_NAME, task_modules
from worldloom.planning.config import BUILT_IN, TaskConfig
from worldloom.planning.task import Task

PROTOCOL = (
    "A task is made as Name(**options). It has an action_space, reset(seed), step(action), "
    "render(), state() and success(state, goal). It may have proprio(state) and restore(state)."
)
METHODS = {
    "reset": ["seed"],
    "step": ["action"],
    "render": [],
    "state": [],
    "success": ["state", "goal"],
}


@contextmanager
def refusing(config: TaskConfig) -> Iterator[None]:
    """Turn whatever an environment raises into an error that names it."""
    try:
        yield
    except Exception as error:
        cause = " ".join(str(error).split())
        if not isinstance(error, WorldloomError):
            last = traceback.extract_tb(error.__traceback__)[-1]
            cause = cause or f"raised in {Path(last.filename).name}, line {last.lineno}"
            cause = f"fails with {type(error).__name__}: {cause}"
        raise WorldloomError(f"{PARAMS_FILE}: plan.task {config.task}: {cause}") from error


def make_task(config: TaskConfig, variant: str | None = None) -> Task:
    """Only the chosen kind is imported, as each takes its time."""
    run_headless()
    options = config.options | (config.variants[variant] if variant else {})
    with refusing(config):
        if config.task == BUILT_IN or re.fullmatch(OWN_NAME, config.task):
            if config.success or config.proprio:
                raise WorldloomError("plan.success and plan.proprio are for a Gymnasium id")
        elif not config.success:
            raise WorldloomError("needs plan.success, such as {tolerance: 0.1, values: [0, 1]}")
        if config.task == BUILT_IN:
            from worldloom.planning.pusht import PushT

            return PushT(**options)  # type: ignore[arg-type]
        from worldloom.planning.own_task import OwnTask

        if config.success:
            from worldloom.planning.gym_env import GymEnv

            make = partial(GymEnv, config.task, options, config.success, config.proprio)
            rule = f"Success is within {config.success.tolerance:g} of the goal's observation."
            return OwnTask(config.task, make, rule)
        own = OwnClass.named(config.task, PROTOCOL)
        for method, arguments in METHODS.items():
            own.require_method(method, *arguments)
        return OwnTask(config.task, partial(own.make, {}, options), "The task judges success.")


def configured_task(variant: str | None = None) -> Task:
    """As params.yaml has it. DVC cannot depend on keys that may be absent, so a stage that calls
    this depends on the copy of them that the params stage writes."""
    plan = machine_param("plan", dict)
    keys = TaskConfig.keys_in(plan)
    resume.note(keys)
    resume.note_modules(task_modules(plan))
    return make_task(validate(TaskConfig, keys, "plan"), variant)
