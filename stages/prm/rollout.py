"""Test one model: open loop, and on learning a new game."""

from worldloom.data.store.checkpoints import load_configured
from worldloom.data.store.folders import read_json, staged, write_skipped
from worldloom.data.store.sequences import SequenceStore
from worldloom.evaluation.open_loop import write_open_loop
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.pipeline.systems import configured
from worldloom.prm.config import OpenLoopConfig
from worldloom.prm.decoder import Decoder
from worldloom.recipes.prm import paths
from worldloom.recipes.prm.adaptation import adaptation_errors
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def roll_out(arm: str, seed: str) -> None:
    """Predict the test episodes open loop with one model, beside its controls."""
    name = f"{arm}-{seed}"
    play = SequenceStore(paths.PLAY, "episodes")
    hardware = param("hardware", Hardware)
    model = load_configured(paths.MODELS / name, "prm.arms", arm).to(hardware.torch_device())
    decoder = Decoder.load(paths.DECODERS / name).to(hardware.torch_device())
    with staged(paths.ROLLOUTS / name) as folder, hardware.autocast():
        write_open_loop(model, decoder, play, param("prm.eval", OpenLoopConfig), folder)


def adapt(arm: str, seed: str) -> None:
    """Teach one arm's model each unseen game from a few episodes, beside a fresh model."""
    name = f"{arm}-{seed}"
    out = paths.ADAPTED / name
    if not (config := read_json(paths.ARMS / f"{arm}.adapt.json")):
        return write_skipped(out, "This arm has no `adapt` block.")
    training = Run(param("hardware", Hardware), training_seed(arm, seed), out / "curves")
    play = SequenceStore(paths.PLAY, "episodes")
    block = read_json(paths.ARMS / f"{arm}.json") | {"adapt": config}
    settings = configured("prm.arms", arm).settings(block)
    pretrained = load_configured(paths.MODELS / name, "prm.arms", arm)
    errors = adaptation_errors(pretrained, play, settings, training)
    errors.to_parquet(out / "errors.parquet", index=False)


if __name__ == "__main__":
    run(roll_out, adapt)
