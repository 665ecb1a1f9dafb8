"""Fit one encoder."""

from worldloom.params import param
from worldloom.perception.encoders import SegmenterParams, fit_encoder
from worldloom.recipes.reason import paths
from worldloom.stage import run
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(name: str) -> None:
    config, episodes = (
        param(f"reason.encoders.{name}", SegmenterParams),
        SequenceStore(paths.EPISODES, "episodes"),
    )
    where = Run(param("hardware", Hardware), param("seed", int), paths.CURVES / "encoder" / name)
    fit_encoder(config, episodes, paths.FEATURES / name, where).save(paths.ENCODERS / name)


if __name__ == "__main__":
    run(main, shared=True)
