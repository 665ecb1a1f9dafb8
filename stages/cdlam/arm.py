"""Resolve each arm, in a file for each stage. DVC reruns only what reads a changed file."""

from worldloom.data.store.folders import staged, write_json
from worldloom.pipeline.params import param, read_params
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.arms import DEFAULTS, resolve_arm


def main() -> None:
    param("cdlam.pretrain", dict)  # which an arm's own pretraining inherits
    with staged(paths.ARMS) as folder:
        for name, overrides in param("cdlam.arms", dict).items():
            arm = resolve_arm(read_params(), name).model_dump()
            if not overrides.get("pretrain_acwm"):
                arm["pretrain_acwm"] = None  # it starts from the shared one
            if arm.get("true_commands"):
                arm["lam"] = arm["own_lam"] = None
            for part in (*DEFAULTS, "pretrain_acwm", "own_lam", "robot_episodes"):
                write_json(folder / name / f"{part}.json", arm.pop(part, None))
            write_json(folder / name / "system.json", arm)


if __name__ == "__main__":
    run(main)
