"""Predict the test episodes open loop with one model, beside its controls."""

from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.prm.config import OpenLoopConfig
from worldloom.prm.decoder import Decoder
from worldloom.prm.open_loop import write_open_loop
from worldloom.prm.world_models import load_world_model
from worldloom.recipes.prm import paths
from worldloom.store.folders import staged
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    play = SequenceStore(paths.PLAY, "episodes")
    hardware = param("hardware", Hardware)
    model = load_world_model(paths.MODELS / name).to(hardware.torch_device())
    decoder = Decoder.load(paths.DECODERS / name).to(hardware.torch_device())
    with staged(paths.ROLLOUTS / name) as folder, hardware.autocast():
        write_open_loop(model, decoder, play, param("prm.eval", OpenLoopConfig), folder)


if __name__ == "__main__":
    run(main)
