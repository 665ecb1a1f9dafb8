"""Collect play, or read recorded play. The games' states are kept apart from it."""

from pathlib import Path

from worldloom.data.sources.splits import SplitConfig
from worldloom.data.sources.video import VideoConfig
from worldloom.data.worlds.games import Games, PlayConfig, write_play
from worldloom.pipeline.params import BUILT_IN, param
from worldloom.pipeline.stage import run
from worldloom.recipes.prm.paths import PLAY, TRUTH
from worldloom.recipes.prm.recorded import write_recorded


def main() -> None:
    games, config, seed = (
        param("prm.games", Games),
        param("prm.play", PlayConfig),
        param("seed", int),
    )
    if (source := param("prm.source", str, BUILT_IN)) == BUILT_IN:
        return write_play(PLAY, TRUTH, games, config, seed)
    split, decoder = param("split", SplitConfig), param("video", VideoConfig).decoder
    write_recorded(Path(source), PLAY, TRUTH, games, config, split, decoder, seed)


if __name__ == "__main__":
    run(main)
