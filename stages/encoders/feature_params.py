"""Copy out each encoder's `features` block, so that its other params recompute no features."""

from pathlib import Path

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.encoders import EncoderRun
from worldloom.store.folders import staged, write_json


def main(recipe: str) -> None:
    with staged(Path("data", recipe, "feature_params")) as folder:
        for name in param(f"{recipe}.encoders", dict):
            encoder = EncoderRun(recipe, name)
            write_json(folder / f"{name}.json", [encoder.feature_params(), encoder.variant])


if __name__ == "__main__":
    run(main)
