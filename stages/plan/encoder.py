"""Fit one slot encoder."""

from worldloom.params import param
from worldloom.perception.colour_slots import fit_colour_slots
from worldloom.perception.slot_encoder import train_encoder
from worldloom.recipes.plan import paths
from worldloom.recipes.plan.encoders import ColourParams, encoder_params
from worldloom.stage import run
from worldloom.store.sequences import SequenceStore
from worldloom.training.hardware import Hardware


def main(encoder: str) -> None:
    config, seed = encoder_params(param(f"plan.encoders.{encoder}", dict)), param("seed", int)
    out, curves = paths.ENCODERS / encoder, paths.CURVES / "encoder" / encoder
    if isinstance(config, ColourParams):
        fit_colour_slots(SequenceStore(paths.EPISODES, "episodes"), config.colours, seed).save(out)
        (curves / "plots/metrics").mkdir(parents=True, exist_ok=True)
    else:
        hardware = param("hardware", Hardware)
        train_encoder(
            paths.FEATURES / encoder, config.model, config.train, hardware, seed, curves
        ).save(out)


if __name__ == "__main__":
    run(main)
