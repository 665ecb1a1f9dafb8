"""Draw the starts and goals from test episodes."""

from worldloom.params import param
from worldloom.recipes.plan import paths
from worldloom.recipes.plan.goals import GoalsConfig, write_goals
from worldloom.stage import run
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
