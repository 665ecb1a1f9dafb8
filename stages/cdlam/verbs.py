"""Label each frame with the primitive that its caption names."""

from worldloom.data.store.sequences import SequenceStore
from worldloom.data.verbs import VerbConfig
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.corpus import write_primitives


def main() -> None:
    write_primitives(
        SequenceStore(paths.VIDEOS, "episodes"), paths.VERBS, param("cdlam.verbs", VerbConfig)
    )


if __name__ == "__main__":
    run(main)
