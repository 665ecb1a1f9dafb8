"""Fit one encoder."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.plan import paths
from worldloom.slots.encoders import AnyEncoderParams, fit_encoder
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(name: str) -> None:
    config = param(f"plan.encoders.{name}", AnyEncoderParams)
    episodes = SequenceStore(paths.EPISODES, "episodes")
    where = Run(param("hardware", Hardware), param("seed", int), paths.CURVES / "encoder" / name)
    fit_encoder(config, episodes, paths.FEATURES / name, where).save(paths.ENCODERS / name)


if __name__ == "__main__":
    run(main, distributed=True)
