"""Choose the test clips, track them, and grade the masks and the tracker."""

from worldloom.data.store.sequences import Joined, SequenceStore
from worldloom.evaluation.latent_actions.clips import write_clips
from worldloom.evaluation.latent_actions.conditions import EvalConfig
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths


def main() -> None:
    data = Joined(
        SequenceStore(paths.VIDEOS, "episodes"),
        SequenceStore(paths.MASKS, "masks"),
        SequenceStore(paths.VERBS, "primitives"),
    )
    truths = {
        name: SequenceStore(paths.DECODED / name / "truth", "truth")
        for name in param("cdlam.sources", dict)
    }
    write_clips(data, truths, paths.CLIPS, param("cdlam.eval", EvalConfig), param("seed", int))


if __name__ == "__main__":
    run(main)
