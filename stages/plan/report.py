"""Write the recipe's page."""

import pandas as pd

from worldloom.data.store.checkpoints import load_configured
from worldloom.data.store.folders import read_json
from worldloom.data.store.sequences import SequenceStore
from worldloom.evaluation.settings import unlike_tests
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.planning.goals import read_goals
from worldloom.planning.tasks import configured_task
from worldloom.recipes.encoders import EncoderRun
from worldloom.recipes.pages import seen_part, write_report
from worldloom.recipes.plan import paths, report
from worldloom.recipes.plan.results import pixel_arm, read_trials
from worldloom.report.page import data_part


def main() -> None:
    arms = {arm: read_json(paths.ARMS / f"{arm}.json")["arm"] for arm in param("plan.arms", dict)}
    encoders = {name: arm["encoder"] for name, arm in arms.items()}
    goals, already_met = read_goals(paths.GOALS)
    count = param("plan.report_videos", int)
    seeds = param("plan.seeds", list[int])
    trials = read_trials(goals, list(arms), seeds)
    episodes = SequenceStore(paths.EPISODES, "episodes")
    arm = pixel_arm(encoders)
    seen = EncoderRun("plan", encoders[arm]) if arm else None
    task = configured_task(seen.variant if seen else None)
    results = pd.read_parquet(paths.REPORTS / "results.parquet")
    unlike = unlike_tests(results, {"strict_any": "Success"}, list(arms))
    notes = [task.success_rule, *task.notes(paths.WORLD), *unlike]
    best = report.episodes_part(task, trials, goals, arm or next(iter(arms)), count)
    parts = [
        report.success_part(trials, goals, arms, already_met, notes),
        best,
        report.cost_part(trials, list(arms)),
    ]
    if arm and seen:
        graded = sorted(set(encoders.values()) - {paths.STATE})
        poses = {name: pd.read_parquet(paths.GRADES / f"{name}.parquet") for name in graded}
        slots = SequenceStore(paths.SLOTS / encoders[arm], "slots")
        model = load_configured(paths.ENCODERS / encoders[arm], "plan.encoders", encoders[arm])
        frames = SequenceStore(seen.episodes, "episodes")
        parts.append(report.slots_part(poses, model, frames, slots, count // 2, task.units))
    checkpoints = {f"encoder {name}": paths.ENCODERS / name for name in encoders.values()}
    checkpoints |= {name: paths.PREDICTORS / f"{name}-{seeds[0]}" for name in arms}
    parts.append(seen_part(checkpoints))
    title = f"plan: predicting objects, then planning in {task.name}"
    write_report(paths.REPORTS, title, param("preset", str), [*parts, data_part(episodes)], best)


if __name__ == "__main__":
    run(main)
