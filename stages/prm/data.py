"""Collect random play."""

from worldloom.data.worlds.games import Games, PlayConfig, write_play
from worldloom.pipeline.params import param
from worldloom.pipeline.stage import run
from worldloom.recipes.prm import paths


def main() -> None:
    write_play(
        paths.PLAY, param("prm.games", Games), param("prm.play", PlayConfig), param("seed", int)
    )


if __name__ == "__main__":
    run(main)
