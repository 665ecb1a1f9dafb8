"""Probe one encoder's slots for the poses, before anything trains on them."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.plan import paths
from worldloom.recipes.plan.probe import ERRORS, grade_poses
from worldloom.store.checkpoints import load_configured
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(encoder: str) -> None:
    episodes = SequenceStore(paths.EPISODES, "episodes")
    slots = SequenceStore(paths.SLOTS / encoder, "slots")
    model = load_configured(paths.ENCODERS / encoder, "plan.encoders", encoder)
    poses = grade_poses(
        model.to(param("hardware", Hardware).torch_device()),
        episodes,
        slots,
        SequenceStore(paths.TRUTH, "states"),
    )
    paths.GRADES.mkdir(parents=True, exist_ok=True)
    poses.to_parquet(paths.GRADES / f"{encoder}.parquet", index=False)
    print(", ".join(f"{error} {poses[error].mean():.2f}" for error in ERRORS))


if __name__ == "__main__":
    run(main)
