"""Join the sources in one store, at the models' frame size."""

from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.commands import ActionsConfig
from worldloom.recipes.cdlam.corpus import gather


def main() -> None:
    sources = {
        name: SequenceStore(paths.DECODED / name / "episodes", "episodes")
        for name in param("cdlam.sources", dict)
    }
    size = param("cdlam.frame_size", tuple[int, int])
    gather(sources, paths.VIDEOS, size, param("cdlam.actions", ActionsConfig))


if __name__ == "__main__":
    run(main)
