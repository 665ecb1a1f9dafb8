"""Resolve each arm, in a file for each stage. DVC reruns only what reads a changed file."""

from worldloom.cdlam.arms import Arm
from worldloom.pipeline.params import param, resolve_arm
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.store.folders import staged, write_json


def main() -> None:
    defaults = {
        "lam": param("cdlam.lam", dict),
        "acwm": param("cdlam.acwm", dict),
        "bridge": param("cdlam.bridge", dict),
        "adapt": param("cdlam.adapt", dict),
        "pretrain_acwm": param("cdlam.pretrain.acwm", dict),
        "curve": param("cdlam.curve", list),
    }
    with staged(paths.ARMS) as folder:
        for name, overrides in param("cdlam.arms", dict).items():
            arm = resolve_arm(Arm, defaults, overrides, f"cdlam.arms.{name}").model_dump()
            if not overrides.get("pretrain_acwm"):
                arm["pretrain_acwm"] = None  # it starts from the shared one
            for part, config in arm.items():
                write_json(folder / name / f"{part}.json", config)


if __name__ == "__main__":
    run(main)
