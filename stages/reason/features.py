"""Cache frozen DINOv2 features for the clips that one encoder trains on."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.reason.paths import EPISODES, FEATURES
from worldloom.slots.features import FeatureConfig, cache_features
from worldloom.store.folders import write_skipped
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(encoder: str) -> None:
    config = param(f"reason.encoders.{encoder}.features", FeatureConfig | None)
    if not config:
        return write_skipped(FEATURES / encoder, "This encoder trains on no features.")
    cache_features(
        SequenceStore(EPISODES, "episodes"),
        FEATURES / encoder,
        config,
        param("hardware", Hardware),
        param("seed", int),
    )


if __name__ == "__main__":
    run(main, distributed=True)
