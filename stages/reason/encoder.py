"""Train one slot encoder."""

from worldloom.params import param
from worldloom.perception.slot_encoder import train_encoder
from worldloom.perception.videosaur import VideoSaurConfig
from worldloom.recipes.reason.paths import CURVES, ENCODERS, FEATURES
from worldloom.stage import run
from worldloom.training.hardware import Hardware
from worldloom.training.loop import TrainConfig


def main(encoder: str) -> None:
    train_encoder(
        FEATURES / encoder,
        param(f"reason.encoders.{encoder}.model", VideoSaurConfig),
        param(f"reason.encoders.{encoder}.train", TrainConfig),
        param("hardware", Hardware),
        param("seed", int),
        CURVES / "encoder" / encoder,
    ).save(ENCODERS / encoder)


if __name__ == "__main__":
    run(main)
