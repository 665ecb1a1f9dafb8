"""Mask the foreground of some videos, and draw a contact sheet of that."""

from worldloom.data.store.sequences import SequenceStore
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.cdlam import paths
from worldloom.recipes.cdlam.mask_sheet import write_sheet
from worldloom.recipes.cdlam.masks import write_masks
from worldloom.recipes.cdlam.masks_config import MaskingConfig
from worldloom.training.hardware import Hardware


def main() -> None:
    sources = {
        name: SequenceStore(paths.DECODED / name / "episodes", "episodes")
        for name in param("cdlam.sources", dict)
    }
    videos = SequenceStore(paths.VIDEOS, "episodes")
    config = param("cdlam.masks", MaskingConfig)
    write_masks(
        sources, videos, paths.MASKS, config, param("hardware", Hardware), param("seed", int)
    )


def draw() -> None:
    """Draw the contact sheet, and flag doubtful masks."""
    videos = SequenceStore(paths.VIDEOS, "episodes")
    write_sheet(videos, SequenceStore(paths.MASKS, "masks"), paths.REPORTS)


if __name__ == "__main__":
    run(main, draw, distributed=[main])
