"""Label each frame with the primitive that its caption names."""

from worldloom.cdlam.verb_labels import write_primitives
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.store.sequences import SequenceStore
from worldloom.verbs.labelling import VerbConfig


def main() -> None:
    write_primitives(
        SequenceStore(paths.VIDEOS, "episodes"), paths.VERBS, param("cdlam.verbs", VerbConfig)
    )


if __name__ == "__main__":
    run(main)
