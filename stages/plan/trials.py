"""Plan towards every goal with one arm's predictor."""

import pandas as pd

from worldloom.data.store.checkpoints import load_configured
from worldloom.data.store.folders import read_json, staged
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured
from worldloom.planning.config import PlannerConfig
from worldloom.planning.goals import read_goals
from worldloom.planning.tasks import configured_task
from worldloom.recipes.encoders import EncoderRun
from worldloom.recipes.plan import paths
from worldloom.recipes.plan.acting import Agent, at_effort
from worldloom.training.hardware import Hardware


def main(name: str, seed: str) -> None:
    system = configured("plan.arms", name)
    arm = system.settings(read_json(paths.ARMS / f"{name}.json")["arm"])
    planner = PlannerConfig(**read_json(paths.ARMS / f"{name}.planner.json"))
    hardware = param("hardware", Hardware)
    predictor = encoder = variant = None
    if system.has_model:
        predictor = load_configured(paths.PREDICTORS / f"{name}-{seed}", "plan.arms", name)
        predictor.to(hardware.torch_device())
    if arm.encoder != paths.STATE:
        encoder = load_configured(paths.ENCODERS / arm.encoder, "plan.encoders", arm.encoder)
        encoder.to(hardware.torch_device())
        variant = EncoderRun("plan", arm.encoder).variant
    size = param("plan.decode.size", tuple[int, int])
    goals = read_goals(paths.GOALS)[0]
    task = configured_task(variant)
    envs = [task.env(size) for _ in goals.index]
    agent = Agent(task, envs, predictor, encoder, arm.predictor.frameskip)
    budget = param("plan.budget", int)
    with staged(paths.TRIALS / f"{name}-{seed}") as folder, hardware.autocast():
        pd.concat(
            agent.trials(goals, at_effort(planner, effort), budget, int(seed)).assign(effort=effort)
            for effort in (1.0, *param("plan.efforts", list[float]))
        ).to_parquet(folder / "trials.parquet", index=False)


if __name__ == "__main__":
    run(main)
