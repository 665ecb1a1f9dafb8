"""Train a light decoder on one frozen model's latents."""

from worldloom.data.store.sequences import SequenceStore
from worldloom.evaluation.open_loop import load_world_model
from worldloom.pipeline.arms import training_seed
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.prm.config import DecoderTraining
from worldloom.recipes.prm import paths
from worldloom.recipes.prm.train_decoder import train_decoder
from worldloom.training.hardware import Hardware
from worldloom.training.loop import Run


def main(arm: str, seed: str) -> None:
    name = f"{arm}-{seed}"
    play = SequenceStore(paths.PLAY, "episodes")
    where = Run(
        param("hardware", Hardware), training_seed(arm, seed), paths.CURVES / "decoder" / name
    )
    model = load_world_model(paths.MODELS / name)
    train_decoder(model, play, param("prm.decoder", DecoderTraining), where).save(
        paths.DECODERS / name
    )


if __name__ == "__main__":
    run(main, distributed=[main])
