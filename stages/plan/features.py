"""Cache frozen DINOv2 features for one encoder, if it reads them."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.plan import paths
from worldloom.store.folders import write_skipped


def main(encoder: str) -> None:
    features = param(f"plan.encoders.{encoder}", dict).get("features")
    if not features:
        return write_skipped(paths.FEATURES / encoder, "This encoder trains on no features.")
    # Only now, because importing torch takes seconds.
    from worldloom.slots.features import FeatureConfig, cache_features
    from worldloom.store.sequences import SequenceStore
    from worldloom.training.hardware import Hardware

    episodes = SequenceStore(paths.EPISODES, "episodes")
    cache_features(
        episodes,
        paths.FEATURES / encoder,
        FeatureConfig(**features),
        param("hardware", Hardware),
        param("seed", int),
    )


if __name__ == "__main__":
    run(main, distributed=True)
