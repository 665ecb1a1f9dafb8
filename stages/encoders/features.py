"""Cache frozen DINOv2 features for the clips that one encoder trains on, if it reads them."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.encoders import EncoderRun
from worldloom.store.folders import write_skipped


def main(recipe: str, name: str) -> None:
    encoder = EncoderRun(recipe, name)
    out = encoder.output("features")
    if not (features := encoder.feature_params()):
        return write_skipped(out, "This encoder trains on no features.")
    # Only now, because importing torch takes seconds.
    from worldloom.slots.feature_config import FeatureConfig
    from worldloom.slots.features import cache_features
    from worldloom.store.sequences import SequenceStore
    from worldloom.training.hardware import Hardware

    episodes = SequenceStore(encoder.episodes, "episodes")
    config = FeatureConfig(**features)
    cache_features(episodes, out, config, param("hardware", Hardware), param("seed", int))


if __name__ == "__main__":
    run(main, distributed=True)
