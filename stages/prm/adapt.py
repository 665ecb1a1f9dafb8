"""Teach one arm's model each unseen game from a few episodes, beside a fresh model."""

from worldloom.pipeline.params import param
from worldloom.pipeline.seeds import training_seed
from worldloom.pipeline.stage import run
from worldloom.prm.config import Adaptation
from worldloom.recipes.prm import paths
from worldloom.store.folders import read_json, write_skipped
from worldloom.training.hardware import Hardware


def _adapt(arm: str, seed: str, config: Adaptation) -> None:
    # Most arms ask for none, and need not wait for torch.
    from worldloom.prm.adaptation import adaptation_errors
    from worldloom.prm.model import Prm
    from worldloom.store.sequences import SequenceStore
    from worldloom.training.loop import Run

    name = f"{arm}-{seed}"
    out = paths.ADAPTED / name
    where = Run(param("hardware", Hardware), training_seed(arm, seed), out / "curves")
    play = SequenceStore(paths.PLAY, "episodes")
    errors = adaptation_errors(Prm.load(paths.MODELS / name), play, config, where)
    errors.to_parquet(out / "errors.parquet", index=False)


def main(arm: str, seed: str) -> None:
    if config := read_json(paths.ARMS / f"{arm}.adapt.json"):
        _adapt(arm, seed, Adaptation(**config))
    else:
        write_skipped(paths.ADAPTED / f"{arm}-{seed}", "This arm has no `adapt` block.")


if __name__ == "__main__":
    run(main)
