"""Fit one encoder."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.reason import paths
from worldloom.slots.encoders import AnnotatedParams, ObjectEncoderParams, fit_encoder
from worldloom.store.folders import write_json, write_skipped
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(name: str) -> None:
    config = param(f"reason.encoders.{name}", ObjectEncoderParams)
    out = paths.ENCODERS / name
    where = Run(param("hardware", Hardware), param("seed", int), paths.CURVES / "encoder" / name)
    if isinstance(config, AnnotatedParams):
        write_skipped(out, "These slots are made from annotations.", where.curves)
        return write_json(out / paths.ANNOTATED, config.annotations.model_dump())
    episodes = SequenceStore(paths.EPISODES, "episodes")
    fit_encoder(config, episodes, paths.FEATURES / name, where).save(out)


if __name__ == "__main__":
    run(main, distributed=True)
