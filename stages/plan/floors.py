"""Try every goal with random actions, and with none."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.planning.pusht.goals import read_goals
from worldloom.planning.pusht.trials import floor_policy, run_trials
from worldloom.recipes.plan import paths
from worldloom.store.folders import staged
from worldloom.store.sequences import SequenceStore


def main(seed: str) -> None:
    goals = read_goals(paths.GOALS)[0]
    controls = SequenceStore(paths.CONTROLS, "controls")
    for name in paths.FLOORS:
        trials = run_trials(
            floor_policy(name, controls, int(seed)), goals, param("plan.budget", int), name
        )
        with staged(paths.TRIALS / f"{name}-{seed}") as folder:
            trials.assign(effort=1.0).to_parquet(folder / "trials.parquet", index=False)


if __name__ == "__main__":
    run(main)
