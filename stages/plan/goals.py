"""Draw the starts and goals from test episodes."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.planning.pusht.goals import GoalsConfig, write_goals
from worldloom.recipes.plan import paths
from worldloom.store.sequences import SequenceStore


def main() -> None:
    write_goals(
        SequenceStore(paths.TRUTH, "states"),
        paths.GOALS,
        param("plan.goals", GoalsConfig),
        param("seed", int),
    )


if __name__ == "__main__":
    run(main)
