"""Fit one encoder."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured
from worldloom.recipes.encoders import EncoderRun
from worldloom.slots.encoder import Fitting
from worldloom.store.folders import write_no_curves
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(recipe: str, name: str) -> None:
    encoder = EncoderRun(recipe, name)
    system = configured(encoder.place, name)
    settings = system.settings(param(f"{recipe}.encoders.{name}", dict))
    job = Fitting(
        SequenceStore(encoder.episodes, "episodes"),
        encoder.output("features"),
        param("hardware", Hardware),
        param("seed", int),
        encoder.curves,
    )
    system.make(settings, job).save(encoder.output("encoders"), job.seen)
    write_no_curves(job.curves)


if __name__ == "__main__":
    run(main, distributed=True)
