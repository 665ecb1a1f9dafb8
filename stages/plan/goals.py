"""Draw the starts and goals from test episodes."""

from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.planning.goals import GoalsConfig, write_goals
from worldloom.planning.tasks import configured_task
from worldloom.recipes.plan import paths


def main() -> None:
    write_goals(
        configured_task(),
        SequenceStore(paths.TRUTH, "states"),
        paths.GOALS,
        param("plan.goals", GoalsConfig),
        param("plan.budget", int),
        param("seed", int),
    )


if __name__ == "__main__":
    run(main)
