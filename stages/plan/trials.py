"""Plan towards every goal with one arm's predictor."""

from worldloom.cjepa.action_predictor import ActionPredictor
from worldloom.cjepa.controller import PlannerConfig
from worldloom.params import param
from worldloom.recipes.plan import paths
from worldloom.recipes.plan.acting import try_planner
from worldloom.recipes.plan.encoders import load_encoder
from worldloom.recipes.plan.goals import read_goals
from worldloom.stage import run
from worldloom.store.folders import read_json, staged
from worldloom.training.hardware import Hardware


def main(name: str, seed: str) -> None:
    hardware, encoder = (
        param("hardware", Hardware),
        read_json(paths.ARMS / f"{name}.json")["arm"]["encoder"],
    )
    device = hardware.torch_device()
    with staged(paths.TRIALS / f"{name}-{seed}") as folder, hardware.autocast():
        try_planner(
            ActionPredictor.load(paths.PREDICTORS / f"{name}-{seed}").to(device),
            None if encoder == paths.STATE else load_encoder(paths.ENCODERS / encoder).to(device),
            param("plan.decode.size", tuple[int, int]),
            read_goals(paths.GOALS)[0],
            param("plan.planner", PlannerConfig),
            param("plan.budget", int),
            param("plan.efforts", list[float]),
            int(seed),
        ).to_parquet(folder / "trials.parquet", index=False)


if __name__ == "__main__":
    run(main)
