"""Mask the foreground with SAM 2."""

from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.masks import write_masks
from worldloom.recipes.cdlam.masks_config import MaskingConfig
from worldloom.training.hardware import Hardware


def main() -> None:
    sources = {
        name: SequenceStore(paths.DECODED / name / "episodes", "episodes")
        for name in param("cdlam.sources", dict)
    }
    size = param("cdlam.frame_size", tuple[int, int])
    config = param("cdlam.masks", MaskingConfig)
    write_masks(sources, paths.MASKS, size, config, param("hardware", Hardware), param("seed", int))


if __name__ == "__main__":
    run(main, distributed=[main])
