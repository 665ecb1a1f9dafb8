"""Plan towards every goal with one arm's predictor."""

import pandas as pd

from worldloom.cjepa.action_predictor import ActionPredictor
from worldloom.cjepa.arms import ActionArm
from worldloom.cjepa.dino_wm import DinoWm
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.planning.config import PlannerConfig
from worldloom.planning.pusht.goals import read_goals
from worldloom.recipes.plan import paths
from worldloom.recipes.plan.acting import Agent, at_effort
from worldloom.slots.encoders import load_encoder
from worldloom.store.checkpoints import load_one_of
from worldloom.store.folders import read_json, staged
from worldloom.training.hardware import Hardware


def main(name: str, seed: str) -> None:
    arm = ActionArm(**read_json(paths.ARMS / f"{name}.json")["arm"])
    hardware = param("hardware", Hardware)
    planner = PlannerConfig(**read_json(paths.ARMS / f"{name}.planner.json"))
    device = hardware.torch_device()
    checkpoint = paths.PREDICTORS / f"{name}-{seed}"
    agent = Agent(
        None
        if arm.system == "simulator"
        else load_one_of(checkpoint, ActionPredictor, DinoWm).to(device),
        None
        if arm.encoder == paths.STATE
        else load_encoder(paths.ENCODERS / arm.encoder).to(device),
        param("plan.decode.size", tuple[int, int]),
        arm.predictor.frameskip,
    )
    goals = read_goals(paths.GOALS)[0]
    budget = param("plan.budget", int)
    with staged(paths.TRIALS / f"{name}-{seed}") as folder, hardware.autocast():
        pd.concat(
            agent.trials(goals, at_effort(planner, effort), budget, int(seed)).assign(effort=effort)
            for effort in (1.0, *param("plan.efforts", list[float]))
        ).to_parquet(folder / "trials.parquet", index=False)


if __name__ == "__main__":
    run(main)
