"""Cache frozen DINOv2 features for the clips that one encoder trains on."""

from worldloom.params import param
from worldloom.perception.features import FeatureConfig, cache_features
from worldloom.recipes.reason.paths import EPISODES, FEATURES
from worldloom.stage import run
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(encoder: str) -> None:
    cache_features(
        SequenceStore(EPISODES, "episodes"),
        FEATURES / encoder,
        param(f"reason.encoders.{encoder}.features", FeatureConfig),
        param("hardware", Hardware),
        param("seed", int),
    )


if __name__ == "__main__":
    run(main)
