"""Cache frozen DINOv2 features for one encoder, if it reads them."""

from worldloom.params import param
from worldloom.perception.features import cache_features
from worldloom.recipes.plan import paths
from worldloom.recipes.plan.encoders import ColourParams, encoder_params
from worldloom.stage import run
from worldloom.store.folders import write_skipped
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(encoder: str) -> None:
    config = encoder_params(param(f"plan.encoders.{encoder}", dict))
    if isinstance(config, ColourParams):
        return write_skipped(paths.FEATURES / encoder, "A colour encoder reads pixels.")
    episodes = SequenceStore(paths.EPISODES, "episodes")
    cache_features(
        episodes,
        paths.FEATURES / encoder,
        config.features,
        param("hardware", Hardware),
        param("seed", int),
    )


if __name__ == "__main__":
    run(main)
