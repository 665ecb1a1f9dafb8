"""Try every goal with random actions, and with none."""

from worldloom.data.store.folders import staged
from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.planning.goals import floor_policy, read_goals, run_trials
from worldloom.planning.tasks import configured_task
from worldloom.recipes.plan import paths

UNSEEN = (32, 32)  # these policies look at no frame


def main(seed: str) -> None:
    goals = read_goals(paths.GOALS)[0]
    controls = SequenceStore(paths.CONTROLS, "controls")
    task = configured_task()
    envs = [task.env(UNSEEN) for _ in goals.index]
    for name in paths.FLOORS:
        policy = floor_policy(name, task.controls, controls, int(seed))
        trials = run_trials(task, envs, policy, goals, param("plan.budget", int), name)
        with staged(paths.TRIALS / f"{name}-{seed}") as folder:
            trials.assign(effort=1.0).to_parquet(folder / "trials.parquet", index=False)


if __name__ == "__main__":
    run(main)
