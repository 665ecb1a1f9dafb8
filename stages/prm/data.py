"""Collect random play."""

from worldloom.params import param
from worldloom.recipes.prm import paths
from worldloom.stage import run
from worldloom.worlds.games import Games, PlayConfig, write_play


def main() -> None:
    write_play(
        paths.PLAY, param("prm.games", Games), param("prm.play", PlayConfig), param("seed", int)
    )


if __name__ == "__main__":
    run(main)
