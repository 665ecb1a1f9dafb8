"""Label each frame with the primitive that its caption names."""

from worldloom.cdlam.verb_labels import write_primitives
from worldloom.params import param
from worldloom.perception.verbs import VerbConfig
from worldloom.recipes.cdlam import paths
from worldloom.stage import run
from worldloom.store.sequences import SequenceStore


def main() -> None:
    write_primitives(
        SequenceStore(paths.VIDEOS, "episodes"), paths.VERBS, param("cdlam.verbs", VerbConfig)
    )


if __name__ == "__main__":
    run(main)
