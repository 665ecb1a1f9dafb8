"""One encoder's slots for every episode, and their grades."""

from worldloom.data.store.checkpoints import load_configured
from worldloom.data.store.sequences import SequenceStore
from worldloom.encoders.extraction import extract_slots
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured
from worldloom.planning.tasks import configured_task
from worldloom.recipes.encoders import EncoderRun
from worldloom.recipes.plan import paths
from worldloom.recipes.plan.probe import grade_poses
from worldloom.training.hardware import Hardware


def extract(name: str) -> None:
    """Extract every video's slots with one frozen encoder."""
    encoder = EncoderRun("plan", name)
    model = load_configured(encoder.output("encoders"), encoder.place, name)
    episodes = SequenceStore(encoder.episodes, "episodes")
    extract_slots(model, episodes, encoder.output("slots"), param("hardware", Hardware))


def grade(encoder: str) -> None:
    """Probe one encoder's slots for the poses, before anything trains on them."""
    model = load_configured(paths.ENCODERS / encoder, "plan.encoders", encoder)
    poses = grade_poses(
        configured_task(),
        model.to(param("hardware", Hardware).torch_device()),
        SequenceStore(EncoderRun("plan", encoder).episodes, "episodes"),
        SequenceStore(paths.SLOTS / encoder, "slots"),
        SequenceStore(paths.TRUTH, "states"),
    )
    poses["learned"] = configured("plan.encoders", encoder).name in ("motion", "videosaur")
    paths.GRADES.mkdir(parents=True, exist_ok=True)
    poses.to_parquet(paths.GRADES / f"{encoder}.parquet", index=False)
    print(
        ", ".join(
            f"{name} {error:.3g}" for name, error in poses.filter(like="_error").mean().items()
        )
    )


if __name__ == "__main__":
    run(extract, grade, distributed=[extract])
